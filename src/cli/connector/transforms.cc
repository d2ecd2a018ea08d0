// The two transforms that have an envelope of their own.

#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include <fmt/core.h>
#include "base/dump_json.h"
#include "base/text.h"
#include "cli/connector/translation.h"
#include "spec/debezium_options.h"

namespace tidemark::cli {
namespace {

// Before Debezium 2.5, two settings said what one does now.
std::string TakeFlatDeletes(ConnectorSettings& settings, const std::string& prefix) {
  const std::optional<std::string> old = settings.Take(prefix + "delete.handling.mode");
  const std::optional<std::string> drops = settings.Take(prefix + "drop.tombstones");
  const std::string mode = settings.TakeWord(prefix + "delete.tombstone.handling.mode", "");
  if (!mode.empty())
    return mode == "delete-to-tombstone" ? "tombstone" : absl::StrReplaceAll(mode, {{"-", "_"}});
  const bool keeps_tombstones = Lowercase(drops.value_or("true")) == "false";
  const std::string handling = Lowercase(old.value_or("drop"));
  if (handling == "rewrite") return keeps_tombstones ? "rewrite_with_tombstone" : "rewrite";
  return (old || drops) && handling == "drop" && !keeps_tombstones ? "drop" : "tombstone";
}

void TranslateAdded(ConnectorSettings& settings, const std::string& setting, const char* option,
                    CreateChangefeed& feed) {
  const std::string prefix = settings.Take(setting + ".prefix").value_or("__");
  const std::string list = settings.Take(setting).value_or("");
  std::vector<std::string> fields;
  for (const std::string_view entry : Split(list, ',')) {
    const std::string_view field = Trim(entry);
    const size_t colon = field.find(':');
    const std::string path(field.substr(0, colon));
    const std::string name = colon == std::string_view::npos
                                 ? absl::StrReplaceAll(path, {{".", "_"}})
                                 : std::string(field.substr(colon + 1));
    if (const auto known = AddedFields::Parse(path); !known) {
      settings.Refuse(setting, known.error().cause);
    } else if (!path.empty()) {
      fields.push_back(prefix == "__" && colon == std::string_view::npos
                           ? path
                           : fmt::format("{}:{}{}", path, prefix, name));
    }
  }
  if (!fields.empty()) feed.options.push_back({option, Join(fields, ", ")});
}

void TranslateFlat(ConnectorSettings& settings, const std::string& prefix, bool has_tombstones,
                   CreateChangefeed& feed) {
  feed.options.push_back({"envelope", "debezium_flat"});
  std::string deletes = TakeFlatDeletes(settings, prefix);
  if (deletes == "rewrite_with_tombstone" && !has_tombstones) deletes = "rewrite";
  if (deletes != "tombstone") feed.options.push_back({"flat_deletes", deletes});
  TranslateAdded(settings, prefix + "add.fields", "flat_fields", feed);
  TranslateAdded(settings, prefix + "add.headers", "flat_headers", feed);
  settings.Take(prefix + "replace.null.with.default");
}

void TranslateOutbox(ConnectorSettings& settings, const std::string& prefix,
                     CreateChangefeed& feed) {
  feed.options.push_back({"envelope", "outbox"});
  for (const char* name : {"table.op.invalid.behavior", "table.fields.additional.error.on.missing",
                           "table.field.event.type"})
    settings.Take(prefix + name);
  settings.TakeAll(prefix + "tracing.");
  if (settings.Take(prefix + "route.topic.regex").value_or("(?<routedByValue>.*)") !=
      "(?<routedByValue>.*)")
    settings.Refuse(prefix + "route.topic.regex",
                    "the topic can have only the column's whole value");
  nlohmann::json config = nlohmann::json::object();
  for (const auto& [name, value] : settings.TakeAll(prefix)) {
    if (const auto known = OutboxConfig::Parse(DumpJson(nlohmann::json{{name, value}})); known) {
      config[name] = value;
    } else {
      settings.Refuse(prefix + name, known.error().cause);
    }
  }
  if (!config.empty()) feed.options.push_back({"outbox_config", DumpJson(config)});
}

}  // namespace

void TranslateTransforms(ConnectorSettings& settings, CreateChangefeed& feed) {
  const bool has_tombstones = settings.TakeWord("tombstones.on.delete", "true") == "true";
  const std::string list = settings.Take("transforms").value_or("");
  for (const std::string_view entry : Split(list, ',')) {
    const std::string name = "transforms." + std::string(Trim(entry));
    const std::string type = settings.Take(name + ".type").value_or("");
    const bool is_first = FindOption(feed, "envelope") == nullptr;
    if (settings.Take(name + ".predicate"))
      settings.Refuse(
          name + ".predicate",
          "a transform holds for all of a feed's tables; give the others a feed of their own");
    if (is_first && type == "io.debezium.transforms.ExtractNewRecordState") {
      TranslateFlat(settings, name + ".", has_tombstones, feed);
    } else if (is_first && type == "io.debezium.transforms.outbox.EventRouter") {
      TranslateOutbox(settings, name + ".", feed);
    } else if (!Trim(entry).empty()) {
      settings.Refuse(name, "there is no equal of the transform " + Abbreviate(type, 100));
      settings.TakeAll(name + ".");
    }
    for (const auto& [setting, value] : settings.TakeAll(name + "."))
      settings.Refuse(fmt::format("{}.{}", name, setting), "it has no equal");
  }
  settings.TakeAll("transforms.");  // Connect ignores a transform that is not in the list.
  settings.TakeAll("predicates");
  if (FindOption(feed, "envelope") != nullptr) return;
  feed.options.push_back({"envelope", "debezium"});
  if (!has_tombstones) feed.options.push_back({"no_tombstones"});
}

}  // namespace tidemark::cli
