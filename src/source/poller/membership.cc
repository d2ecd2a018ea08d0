#include "source/poller/membership.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <set>

#include "base/stored_json.h"
#include "base/text.h"
#include "source/poller/poller.h"

namespace tidemark::poller {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMemberEntry = "table/";    // The table's id follows.
constexpr std::string_view kRescanPrefix = "rescan/";  // The request's number follows.

// The first time, from `from` on, at which the table exists. With `or_truncated`, a later truncate
// counts as the table's creation.
Timestamp ExistsSince(const store::Catalog& catalog, const store::Descriptor& table, Timestamp from,
                      bool or_truncated) {
  for (auto version = catalog.At(table.id, from);
       version == nullptr || (or_truncated && version->storage_id != table.storage_id);
       from = version->valid_from) {
    version = catalog.After(table.id, from);
  }
  return from;
}

void ForgetProgress(const store::Descriptor& table, Checkpoint& checkpoint) {
  const Span keys = ToFeedSpan(table.span());
  const Timestamp position = PositionOf(checkpoint);
  for (ResolvedSpan& ahead : checkpoint.ahead) {
    if (ahead.span.start < keys.end && keys.start < ahead.span.end) ahead.timestamp = position;
  }
  std::erase_if(checkpoint.ahead,
                [&](const ResolvedSpan& ahead) { return ahead.timestamp <= checkpoint.frontier; });
}

void SkipInitialScan(const store::Descriptor& table, Checkpoint& checkpoint) {
  ForgetProgress(table, checkpoint);
  checkpoint.ahead.push_back({ToFeedSpan(table.span()), checkpoint.start});
  std::ranges::sort(checkpoint.ahead, {}, [](const auto& ahead) { return ahead.span.start; });
}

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
  if (target.family.empty() || std::ranges::count(table->families, target.family) != 0)
    return table;
  return Error{fmt::format("the table \"{}\" has no family \"{}\"", name, target.family),
               "its families are " + Join(table->families, ", ")};
}

Status CheckStorePattern(TableName pattern) {
  const std::string shown = pattern.ToString();
  pattern.parts.back() = {kWildcard};
  if (pattern.Matches(PathOf("t"))) return {};
  return Error{shown + " is not in the schema tidemark.public, the store's only one",
               "write FOR DATABASE tidemark, or a pattern with no schema"};
}

}  // namespace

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
  for (const auto& [entry, value] : state) {
    if (entry == kRescanEntry) continue;
    try {
      const Json json = ParseStoredJson(value);
      if (std::string_view id = entry; ConsumePrefix(id, kMemberEntry)) {
        Member& member = roster.members[ParseNumber<uint32_t>(id).value_or(0)] = {
            json.at("name"), json.at("version_base"), TimestampIn(json, "scan_at"),
            json.at("joins_late")};
        if (json.contains("scan_from")) member.scan_from = KeyIn(json, "scan_from");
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
  return roster;
}

SourceState Roster::ToState() const {
  SourceState state;
  PutHeader(state);
  for (const auto& [id, member] : members) PutMember(id, state);
  for (const auto& [number, rescan] : rescans) PutRescan(number, state);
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

Result<Roster> FirstRoster(const store::Catalog& catalog, const Targets& targets,
                           const SourceOptions& options, Timestamp start) {
  Roster roster;
  for (const Target& target : targets.items) {
    if (target.name.is_pattern()) {
      TM_TRY(CheckStorePattern(target.name));
      continue;
    }
    TM_ASSIGN(const store::DescriptorPtr table, FindNamed(catalog, target, options, start));
    roster.members[table->id] = {table->name};
  }
  if (!targets.has_pattern()) return roster;
  for (const store::DescriptorPtr& table : catalog.Tables(start)) {
    if (targets.MatchesPattern(PathOf(table->name))) roster.members[table->id] = {table->name};
  }
  return roster;
}

Result<Checkpoint> Retarget(store::Store& store, const SourceOptions& options, Checkpoint from,
                            const Retargeting& change) {
  TM_ASSIGN(Roster roster, Roster::Read(from.source_state));
  auto& members = roster.members;
  std::map<uint32_t, Member> leaving;
  for (const uint32_t id : change.drop) leaving.insert(members.extract(id));
  // No commit has this timestamp, so a scan there takes the place of no change.
  TM_ASSIGN(const Timestamp now, store.timeline().UnusedTimestamp());
  TM_ASSIGN(const auto settled, store.timeline().HoldAt(now, {}));
  const store::Catalog& catalog = store.catalog();
  const Timestamp needed = NeededBy(from);
  const Timestamp reached = std::max(needed, roster.followed);
  for (const auto& [target, scans, is_stated] : change.add) {
    TM_ASSIGN(const std::string name, store::LocalName(target));
    const store::DescriptorPtr table = catalog.Named(name, now);
    if (table == nullptr) return store::NoSuchTable(name, catalog.Tables(now));
    if (members.contains(table->id)) return AlreadyWatched(name);
    const Timestamp since =
        ExistsSince(catalog, *table, reached, options.on_truncate == OnRemoval::kFail);
    Member& member = members[table->id] = {name, roster.last_version};
    if (leaving.contains(table->id) && leaving[table->id].name == name && since == reached) {
      member = leaving[table->id];  // The table stays, so that the feed misses no delete.
      if (scans && member.scan_at > needed) ForgetProgress(*table, from);  // The scan restarts.
      if (scans && member.scan_at <= needed)
        member = {member.name, member.version_base, now, false, member.scan_from};
    } else if (scans || since > reached) {
      member.scan_at = scans ? now : since;
      member.joins_late = true;
    } else if (PositionOf(from).is_zero()) {
      SkipInitialScan(*table, from);
    }
  }
  std::set<std::string> topics;
  for (const auto& [id, member] : members) {
    const std::string topic = options.topics.Of(PathOf(member.name));
    if (topics.insert(topic).second) continue;
    return Error{fmt::format("two tables would have the topic {}", topic),
                 "drop the renamed or dropped one from the feed in the same statement"};
  }
  from.source_state = roster.ToState();
  return from;
}

}  // namespace tidemark::poller
