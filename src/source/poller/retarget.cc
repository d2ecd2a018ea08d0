#include "source/poller/retarget.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "source/poller/poller.h"

namespace tidemark::poller {
namespace {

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

// A scan that is owed already starts over.
void OweScan(const store::Descriptor& table, Timestamp now, Member& member,
             Checkpoint& checkpoint) {
  if (member.scan_at > NeededBy(checkpoint)) return ForgetProgress(table, checkpoint);
  member.scan_at = now;
  member.joins_late = false;
}

// Null if the table has been dropped.
store::DescriptorPtr LiveOf(const store::Catalog& catalog, uint32_t id) {
  const store::DescriptorPtr live = catalog.At(id, store::kLatest);
  return live == nullptr || live->dropped ? nullptr : live;
}

// The table's changes are sent from `since` on, and the rules mean the columns of today.
Status BindAdded(const store::Catalog& catalog, const RuleBinder& binder, const Retargeting& change,
                 uint32_t id, Timestamp since, Roster& roster) {
  const store::DescriptorPtr first = catalog.At(id, since);
  const store::DescriptorPtr live = LiveOf(catalog, id);
  const Rulebook::Subject past = binder.SubjectOf(*first, roster.members.at(id).name, true);
  roster.rules.Rebind(binder.stated(), change.restated, past.table);
  if (live != nullptr)
    roster.rules.LearnAhead(binder.stated(), past, binder.SubjectOf(*live, live->name).table);
  const TableVersion planned = roster.rules.Learn(binder.stated(), past);
  const std::optional<Error> misfit = FindMisfit(planned);
  return misfit ? *misfit : Status();
}

// Has the tables that stay catch up with new rules, and those that only the old ones kept out join.
Status ReviseRules(const store::Catalog& catalog, const RuleBinder& binder,
                   const Retargeting& change, Timestamp now,
                   const std::map<uint32_t, Member>& before, Roster& roster, Checkpoint& from) {
  const Timestamp reached = std::max(NeededBy(from), roster.followed);
  for (auto& [id, member] : roster.members) {
    if (!before.contains(id)) continue;
    const bool is_unsent = member.joins_late && member.scan_at > reached;
    const store::DescriptorPtr table = catalog.At(id, is_unsent ? member.scan_at : reached);
    const store::DescriptorPtr live = LiveOf(catalog, id);
    const Rulebook::Subject subject = binder.SubjectOf(*table, member.name);
    const TableVersion today = binder.SubjectOf(live ? *live : *table, member.name).table;
    TM_ASSIGN(const Catchup catchup, roster.rules.Revise(binder.stated(), change.restated, subject,
                                                         live ? &today : nullptr, member.restarts));
    if (catchup == Catchup::kNothing || is_unsent) continue;
    OweScan(*table, now, member, from);
    if (catchup == Catchup::kScan) continue;
    const TableVersion planned = roster.rules.Preview(binder.stated(), subject);
    // A copy could refuse the rows from before its truncate, and would lose them there anyway.
    member.is_held |= binder.options.needs.exact_copy || member.joins_late ||
                      (planned.plan != nullptr && planned.plan->misfit);
    member.restarts = true;
    member.scan_at = now;
    member.joins_late = false;
  }
  roster.rules.Conclude(binder.stated());
  roster.rules.Release(binder.stated(), change.restated,
                       [&](uint32_t id) { return roster.members.contains(id); });
  for (const store::DescriptorPtr& table : catalog.Tables(reached)) {
    const store::DescriptorPtr live = LiveOf(catalog, table->id);
    if (roster.members.contains(table->id) || change.drop.contains(table->id) || live == nullptr ||
        live->name != table->name || !binder.targets.MatchesPattern(PathOf(live->name)) ||
        binder.FindObstacle(*live, roster)) {
      continue;
    }
    roster.members[table->id] = {live->name, roster.last_version, now, true};
    binder.Learn(*live, roster);
  }
  return {};
}

}  // namespace

Result<Checkpoint> Retarget(store::Store& store, const RuleBinder& binder, Checkpoint from,
                            const Retargeting& change) {
  TM_ASSIGN(Roster roster, Roster::Read(from.source_state));
  const SourceOptions& options = binder.options;
  auto& members = roster.members;
  const std::map<uint32_t, Member> before = members;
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
    for (const Target& item : binder.targets.items) {
      if (item.name.parts.back() == name) TM_TRY(CheckHasFamily(*table, item.family));
    }
    const Timestamp since =
        ExistsSince(catalog, *table, reached, options.on_truncate == OnRemoval::kFail);
    Member& member = members[table->id] = {name, roster.last_version};
    if (leaving.contains(table->id) && leaving[table->id].name == name && since == reached) {
      member = leaving[table->id];  // The table stays, so that the feed misses no delete.
      leaving.erase(table->id);
      if (scans) OweScan(*table, now, member, from);
    } else if (scans || since > reached) {
      member.scan_at = scans ? now : since;
      member.joins_late = true;
    } else if (PositionOf(from).is_zero()) {
      SkipInitialScan(*table, from);
    }
  }
  for (const auto& [id, member] : leaving) {
    if (binder.targets.has_pattern()) roster.rules.SetExcluded(binder.stated(), id, true);
  }
  for (const auto& [id, member] : members) {
    if (before.contains(id) && !leaving.contains(id)) continue;
    TM_TRY(BindAdded(catalog, binder, change, id, std::max(reached, member.scan_at), roster));
  }
  if (change.changes_rules) TM_TRY(ReviseRules(catalog, binder, change, now, before, roster, from));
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
