#include "source/poller/membership.h"

#include "source/poller/leases.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "source/poller/poller.h"

namespace tidemark::poller {
namespace {

// Each is followed by a table's id.
constexpr std::string_view kTopicEntry = "table/";
constexpr std::string_view kJoinEntry = "join/";
constexpr std::string_view kRescanEntry = "rescan/";

// When the table got the rows that it has now: at its creation, or at its last truncate.
Timestamp FilledSince(const store::Catalog& catalog, const store::Descriptor& table,
                      Timestamp from) {
  for (auto version = catalog.At(table.id, from);
       version == nullptr || version->storage_id != table.storage_id; from = version->valid_from) {
    version = catalog.After(table.id, from);
  }
  return from;
}

void ForgetProgress(const store::Descriptor& table, Checkpoint& checkpoint) {
  const Span keys = ToFeedSpan(table.span());
  std::erase_if(checkpoint.ahead, [&](const ResolvedSpan& ahead) {
    return ahead.span.start < keys.end && keys.start < ahead.span.end;
  });
}

void SkipInitialScan(const store::Descriptor& table, Checkpoint& checkpoint) {
  ForgetProgress(table, checkpoint);
  checkpoint.ahead.push_back({ToFeedSpan(table.span()), checkpoint.start});
  std::ranges::sort(checkpoint.ahead, {}, [](const auto& ahead) { return ahead.span.start; });
}

}  // namespace

Result<Members> GetMembers(const SourceState& state) {
  Members members;
  for (const auto& [entry, value] : state) {
    const size_t slash = entry.find('/') + 1;
    const std::string_view kind = std::string_view(entry).substr(0, slash);
    const auto id = ParseNumber<uint32_t>(entry.substr(slash));
    const auto at = kind == kTopicEntry ? Timestamp() : Timestamp::Parse(value);
    if (!id || !at) {
      return Error{fmt::format("the checkpoint's entry {} cannot be read", entry),
                   "restore the state directory, or create the feed again", Retry::kNever};
    }
    Member& member = members[*id];
    if (kind == kTopicEntry) member.topic = value;
    member.scan_at = std::max(member.scan_at, *at);
    member.joins_late |= kind == kJoinEntry;
  }
  return members;
}

SourceState ToState(const Members& members) {
  SourceState state;
  for (const auto& [id, member] : members) {
    state[fmt::format("{}{}", kTopicEntry, id)] = member.topic;
    if (member.scan_at.is_zero()) continue;
    state[fmt::format("{}{}", member.joins_late ? kJoinEntry : kRescanEntry, id)] =
        member.scan_at.ToString();
  }
  return state;
}

Result<Checkpoint> Retarget(store::Store& store, const Options& options, Checkpoint from,
                            const Retargeting& change) {
  TM_ASSIGN(Members members, GetMembers(from.source_state));
  Members leaving;
  for (const uint32_t id : change.drop) leaving.insert(members.extract(id));

  // No commit has this timestamp, so a scan there takes the place of no change.
  TM_ASSIGN(const Timestamp now, store.timeline().Unused());
  TM_ASSIGN(const auto settled, store.timeline().HoldAt(now, {}));
  const store::Catalog& catalog = store.catalog();
  const Timestamp needed = NeededBy(from);
  for (const auto& [target, scans] : change.add) {
    TM_ASSIGN(const std::string name, store::LocalName(target));
    const store::DescriptorPtr table = catalog.Named(name, now);
    if (table == nullptr) return store::NoSuchTable(name, catalog.Tables(now));
    if (members.contains(table->id)) return AlreadyWatched(name);
    const Timestamp since = FilledSince(catalog, *table, needed);
    Member& member = members[table->id] = {TopicOf(PathOf(name), options)};
    if (leaving.contains(table->id) && since == needed) {
      member = leaving[table->id];  // It stays, so that it misses no delete.
      if (scans && member.scan_at > needed) ForgetProgress(*table, from);  // It starts over.
      if (scans && member.scan_at <= needed) member = {member.topic, now, false};
    } else if (scans || since > needed) {
      member = {member.topic, scans ? now : since, true};
    } else if (from.frontier.is_zero()) {
      SkipInitialScan(*table, from);
    }
  }
  std::set<std::string> topics;
  for (const auto& [id, member] : members) {
    if (topics.insert(member.topic).second) continue;
    return Error{fmt::format("two tables would have the topic {}", member.topic),
                 "drop the renamed or dropped one from the feed in the same statement"};
  }
  from.source_state = ToState(members);
  return from;
}

}  // namespace tidemark::poller
