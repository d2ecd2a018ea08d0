#include "spec/debezium_options.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>

#include "base/text.h"

namespace tidemark {
namespace {

constexpr std::string_view kRouteMark = "${routedByValue}";
constexpr std::string_view kPlacementSetting = "table.fields.additional.placement";
constexpr std::string_view kJsonNullSetting = "table.json.payload.null.behavior";

constexpr auto kOutboxTexts =
    std::to_array<std::pair<std::string_view, std::string OutboxConfig::*>>({
        {"table.field.event.id", &OutboxConfig::id_column},
        {"table.field.event.key", &OutboxConfig::key_column},
        {"table.field.event.payload", &OutboxConfig::payload_column},
        {"table.field.event.timestamp", &OutboxConfig::timestamp_column},
        {"route.by.field", &OutboxConfig::route_column},
        {"route.topic.replacement", &OutboxConfig::topic},
    });
constexpr auto kOutboxFlags = std::to_array<std::pair<std::string_view, bool OutboxConfig::*>>({
    {"table.expand.json.payload", &OutboxConfig::expands_json},
    {"route.tombstone.on.empty.payload", &OutboxConfig::sends_tombstones},
    {"raw", &OutboxConfig::is_raw},
});

// A name without a dot means the envelope's own field, or else the first nested field of that name.
Result<EventField> FindEventField(std::string_view path) {
  const auto paths = std::span(kEventFieldPaths).first(static_cast<size_t>(EventField::kUpdated));
  auto found = std::ranges::find(paths, path);
  if (found == paths.end()) {
    found = std::ranges::find_if(
        paths, [&](std::string_view one) { return one.substr(one.find('.') + 1) == path; });
  }
  if (found != paths.end()) return static_cast<EventField>(found - paths.begin());
  return Error{fmt::format("an event has no field {}", Abbreviate(path, 40)),
               "list such fields as op, table, lsn and source.ts_ms, with commas between them"};
}

Status AddPlacements(std::string_view list, OutboxConfig& config) {
  for (const std::string_view entry : Split(list, ',')) {
    const auto parts = Split(Trim(entry), ':');
    if (parts.size() < 2 || parts.size() > 3 || (parts[1] != "header" && parts[1] != "envelope")) {
      return Error{fmt::format("{} is no placement", Abbreviate(Trim(entry), 60)),
                   "write column:header or column:envelope, and then perhaps :name"};
    }
    config.placements.push_back({std::string(parts[0]), parts[1] == "header",
                                 std::string(parts[parts.size() == 3 ? 2 : 0])});
  }
  return {};
}

Status SetOutboxSetting(const std::string& name, const std::string& value, OutboxConfig& config) {
  std::vector<std::string_view> known{kPlacementSetting, kJsonNullSetting};
  for (const auto& [setting, member] : kOutboxTexts) {
    known.push_back(setting);
    if (setting != name) continue;
    config.*member = value;
    return {};
  }
  for (const auto& [setting, member] : kOutboxFlags) {
    known.push_back(setting);
    if (setting != name) continue;
    config.*member = value == "true";
    if (config.*member || value == "false") return {};
    return Error{name + " is neither true nor false", "give one of those"};
  }
  if (name == kPlacementSetting) return AddPlacements(value, config);
  if (name == kJsonNullSetting) {
    config.keeps_json_nulls = value == "optional_bytes";
    if (config.keeps_json_nulls || value == "ignore") return {};
    return Error{name + " is neither ignore nor optional_bytes", "give one of those"};
  }
  return Error{fmt::format("there is no setting {}", Abbreviate(name, 60)),
               "the settings are " + Join({known.begin(), known.end()}, ", ")};
}

}  // namespace

std::string_view NameOf(EventField field) {
  const std::string_view path = kEventFieldPaths.at(static_cast<size_t>(field));
  return path.substr(path.find('.') + 1);
}

Result<AddedFields> AddedFields::Parse(std::string_view text) {
  AddedFields fields{std::string(text)};
  for (const std::string_view entry : Split(text, ',')) {
    const size_t colon = entry.find(':');
    const std::string_view path = Trim(entry.substr(0, colon));
    TM_ASSIGN(const EventField field, FindEventField(path));
    const std::string name = colon == std::string_view::npos
                                 ? "__" + absl::StrReplaceAll(std::string(path), {{".", "_"}})
                                 : std::string(Trim(entry.substr(colon + 1)));
    if (name.empty() || std::ranges::count(fields.list, name, &AddedField::name) != 0)
      return Error{fmt::format("{} has no name of its own", path), "write field:name"};
    fields.list.push_back({field, name});
  }
  return fields;
}

Result<OutboxConfig> OutboxConfig::Parse(std::string_view json) {
  const nlohmann::json settings = nlohmann::json::parse(json, nullptr, false);
  if (!settings.is_object() || std::ranges::any_of(settings, &nlohmann::json::is_structured)) {
    return Error{"it is not a JSON object of settings",
                 R"(write it like '{"route.by.field": "type"}')"};
  }
  OutboxConfig config{settings.dump()};
  for (const auto& [name, value] : settings.items())
    TM_TRY(SetOutboxSetting(name, value.is_string() ? value.get<std::string>() : value.dump(),
                            config));
  if (config.topic.empty() || config.TopicFor("").find('$') != std::string::npos) {
    return Error{"route.topic.replacement is empty, or refers to a group of a regular expression",
                 fmt::format("write a topic, with {} for the row's value", kRouteMark)};
  }
  if (config.is_raw && (config.has_envelope() || config.expands_json))
    return Error{"a raw value is the payload alone, as it is", "remove raw, or what adds to it"};
  return config;
}

bool OutboxConfig::has_envelope() const {
  return !std::ranges::all_of(placements, &Placement::is_header);
}

std::string OutboxConfig::TopicFor(std::string_view route) const {
  return absl::StrReplaceAll(topic, {{std::string(kRouteMark), std::string(route)}});
}

}  // namespace tidemark
