#include "source/poller/membership.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/stored_json.h"
#include "base/text.h"
#include "source/poller/poller.h"

namespace tidemark::poller {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMemberEntry = "table/";    // The table's id follows.
constexpr std::string_view kRescanPrefix = "rescan/";  // The request's number follows.

Timestamp TimestampIn(const Json& json, const char* name) {
  return Timestamp::Parse(json.at(name).get<std::string>()).value_or(Timestamp());
}

std::string KeyIn(const Json& json, const char* name) {
  return ParseHex(json.at(name).get<std::string>()).value_or("");
}

std::string InHex(std::string_view key) {
  std::string digits;
  AppendHex(key, digits);
  return digits;
}

Result<store::DescriptorPtr> FindNamed(const store::Catalog& catalog, const Target& target,
                                       const SourceOptions& options, Timestamp start) {
  TM_ASSIGN(const std::string name, store::LocalName(target.name));
  store::DescriptorPtr table = catalog.Named(name, start);
  if (table == nullptr) {
    Error missing = store::NoSuchTable(name, catalog.Tables(start));
    if (options.cursor && catalog.Named(name, store::kLatest) != nullptr) {
      missing.cause = fmt::format("the table \"{}\" did not exist at the cursor", name);
      missing.remedy = "give a later cursor, or scan the table";
    }
    return missing;
  }
  TM_TRY(CheckHasFamily(*table, target.family));
  return table;
}

Status CheckStorePattern(TableName pattern) {
  const std::string shown = pattern.ToString();
  pattern.parts.back() = {kWildcard};
  if (pattern.Matches(PathOf("t"))) return {};
  return Error{shown + " is not in the schema tidemark.public, the store's only one",
               "write FOR DATABASE tidemark, or a pattern with no schema"};
}

}  // namespace

Status CheckHasFamily(const store::Descriptor& table, const std::string& family) {
  if (family.empty() || std::ranges::count(table.families, family) != 0) return {};
  return Error{fmt::format("the table \"{}\" has no family \"{}\"", table.name, family),
               "its families are " + Join(table.families, ", ")};
}

Timestamp PositionOf(const Checkpoint& checkpoint) {
  std::string covered;
  Timestamp lowest = store::kLatest;
  for (const auto& [span, timestamp] : checkpoint.ahead) {
    if (span.start != covered) break;
    covered = span.end;
    lowest = std::min(lowest, timestamp);
  }
  return covered >= AllKeys().end ? lowest : checkpoint.frontier;
}

Result<Roster> Roster::Read(const SourceState& state) {
  Roster roster{.last_rescan = LastRescanIn(state)};
  TM_ASSIGN(roster.rules, Rulebook::Read(state));
  for (const auto& [entry, value] : state) {
    if (entry == kRescanEntry || Rulebook::OwnsEntry(entry)) continue;
    try {
      const Json json = ParseStoredJson(value);
      if (std::string_view id = entry; ConsumePrefix(id, kMemberEntry)) {
        Member& member = roster.members[ParseNumber<uint32_t>(id).value_or(0)] = {
            json.at("name"), json.at("version_base"), TimestampIn(json, "scan_at"),
            json.at("joins_late")};
        if (json.contains("scan_from")) member.scan_from = KeyIn(json, "scan_from");
        member.restarts = json.value("restarts", false);
        member.is_held = json.value("is_held", false);
      } else if (ConsumePrefix(id, kRescanPrefix)) {
        roster.rescans[ParseNumber<uint64_t>(id).value_or(0)] = {
            json.at("table"), json.at("condition"), json.at("sweeps"), KeyIn(json, "from")};
      } else {
        roster.followed = TimestampIn(json, "followed");
        roster.last_version = json.at("last_version");
      }
    } catch (const Json::exception&) {
      return Error{fmt::format("the checkpoint's entry {} cannot be read", entry),
                   "restore the state directory, or create the feed again", Retry::kNever};
    }
  }
  for (auto& [id, member] : roster.members) member.rules = roster.rules.Find(id);
  return roster;
}

SourceState Roster::ToState() const {
  SourceState state;
  PutHeader(state);
  for (const auto& [id, member] : members) PutMember(id, state);
  for (const auto& [number, rescan] : rescans) PutRescan(number, state);
  Rulebook(rules).PutChanges(state, true);
  std::erase_if(state, [](const auto& entry) { return entry.second.empty(); });
  return state;
}

void Roster::PutHeader(SourceState& state) const {
  state[kRosterEntry] =
      Json{{"followed", followed.ToString()}, {"last_version", last_version}}.dump();
  if (last_rescan != 0) state[kRescanEntry] = std::to_string(last_rescan);
}

void Roster::PutMember(uint32_t id, SourceState& state) const {
  std::string& value = state[fmt::format("{}{}", kMemberEntry, id)] = "";
  const auto found = members.find(id);
  if (found == members.end()) return;
  const Member& member = found->second;
  Json json{{"name", member.name},
            {"version_base", member.version_base},
            {"scan_at", member.scan_at.ToString()},
            {"joins_late", member.joins_late}};
  if (member.scan_from) json["scan_from"] = InHex(*member.scan_from);
  if (member.restarts) json["restarts"] = true;
  if (member.is_held) json["is_held"] = true;
  value = json.dump();
}

void Roster::PutRescan(uint64_t number, SourceState& state) const {
  std::string& value = state[fmt::format("{}{}", kRescanPrefix, number)] = "";
  const auto found = rescans.find(number);
  if (found == rescans.end()) return;
  const auto& [table_id, condition, sweeps, from] = found->second;
  value =
      Json{{"table", table_id}, {"condition", condition}, {"sweeps", sweeps}, {"from", InHex(from)}}
          .dump();
}

TableVersion ShapeOf(const store::Descriptor& table, const Member& member,
                     const TopicNaming& topics) {
  const TablePath path = PathOf(member.name);
  TableVersion shape{table.id, member.version_base + table.version, topics.Of(path), {}, table.key,
                     path};
  for (const store::ColumnDescriptor& column : table.columns) {
    shape.columns.push_back(
        {column.name, column.type.oid(), column.type.modifier, column.type.ToRowType(), column.id});
    shape.columns.back().traits.is_required = column.not_null;
  }
  return shape;
}

bool RuleBinder::IsNamed(const std::string& name) const {
  return std::ranges::any_of(targets.items, [&](const Target& target) {
    return target.name.parts.back() == name && !target.name.is_pattern();
  });
}

Rulebook::Subject RuleBinder::SubjectOf(const store::Descriptor& table, const std::string& name,
                                        bool is_added) const {
  return {ShapeOf(table, {name}, options.topics), is_added || IsNamed(name)};
}

void RuleBinder::Learn(const store::Descriptor& table, Roster& roster) const {
  Member& member = roster.members.at(table.id);
  if (roster.rules.Applies(stated())) roster.rules.Learn(stated(), SubjectOf(table, member.name));
  member.rules = roster.rules.Find(table.id);
}

std::optional<Error> RuleBinder::FindObstacle(const store::Descriptor& table,
                                              const Roster& roster) const {
  if (roster.rules.IsExcluded(table.id) && !IsNamed(table.name)) return StaysExcluded(table.name);
  if (!roster.rules.Applies(stated())) return std::nullopt;
  const auto misfit =
      FindMisfit(roster.rules.Preview(stated(), SubjectOf(table, table.name), true));
  return misfit ? std::optional(misfit->In("a table is skipped")) : std::nullopt;
}

Result<Roster> FirstRoster(const store::Catalog& catalog, const Targets& targets,
                           const SourceOptions& options, Timestamp start) {
  Roster roster;
  std::set<uint32_t> ruled;
  for (const Target& target : targets.items) {
    if (target.name.is_pattern()) {
      TM_TRY(CheckStorePattern(target.name));
      continue;
    }
    TM_ASSIGN(const store::DescriptorPtr table, FindNamed(catalog, target, options, start));
    const bool is_repeated = !roster.members.try_emplace(table->id, Member{table->name}).second;
    if (target.has_rules()) ruled.insert(table->id);
    if (is_repeated && ruled.contains(table->id)) {
      return Error{fmt::format("the table \"{}\" is named twice", table->name),
                   "name it once, with one column list and one WHERE"};
    }
  }
  const RuleBinder binder{targets, options};
  for (const store::DescriptorPtr& table : catalog.Tables(start)) {
    const bool is_named = roster.members.contains(table->id);
    if (!is_named && !targets.MatchesPattern(PathOf(table->name))) continue;
    // With a cursor, the rules hold for the tables and columns that have their names today.
    const store::DescriptorPtr live = catalog.At(table->id, store::kLatest);
    const Rulebook::Subject subject = binder.SubjectOf(*table, table->name);
    if (live != nullptr && live != table && !live->dropped) {
      if (!is_named && targets.Excludes(PathOf(live->name)))
        roster.rules.SetExcluded(binder.stated(), table->id, true);
      roster.rules.LearnAhead(binder.stated(), subject, binder.SubjectOf(*live, live->name).table);
    }
    const TableVersion planned = roster.rules.Preview(binder.stated(), subject);
    const bool is_skipped = FindMisfit(planned) && !planned.plan->refuses_feed;
    if (!is_named && roster.rules.IsExcluded(table->id)) continue;
    if (!is_named && is_skipped) {
      roster.rules.NoteSkipped(binder.stated(), subject);
      continue;
    }
    roster.members[table->id] = {table->name};
    binder.Learn(*table, roster);
  }
  return roster;
}

}  // namespace tidemark::poller
