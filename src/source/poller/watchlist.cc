#include "source/poller/watchlist.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "source/policies.h"
#include "source/table_status.h"

namespace tidemark::poller {
namespace {

// Only the columns that the feed sends count.
SchemaChange CompareLeases(const Lease& old, const Lease& next) {
  const auto is_sent = [](const Lease& lease, const store::ColumnDescriptor& column) {
    return lease.whole.columns[lease.descriptor->positions[column.id]].is_read &&
           (lease.ViewOf(std::nullopt) != nullptr || lease.ViewOf(column.family) != nullptr);
  };
  const auto find = [](const Lease& lease, uint32_t id) -> const store::ColumnDescriptor* {
    const store::Descriptor& table = *lease.descriptor;
    const bool is_there = id < table.positions.size() && table.positions[id] < table.columns.size();
    return is_there ? &table.columns[table.positions[id]] : nullptr;
  };
  SchemaChange change;
  for (const store::ColumnDescriptor& column : old.descriptor->columns) {
    change.alters_rows |= is_sent(old, column) && find(next, column.id) == nullptr;
  }
  for (const store::ColumnDescriptor& column : next.descriptor->columns) {
    if (!is_sent(next, column)) continue;
    const store::ColumnDescriptor* earlier = find(old, column.id);
    change.alters_rows |= earlier == nullptr && column.missing.has_value();
    change.alters_columns |= earlier == nullptr || earlier->name != column.name;
  }
  return change;
}

void Define(const Lease* old, const Lease& lease, Timestamp step, RowBatch& notices) {
  for (const View& view : lease.views) {
    const View* before = old == nullptr ? nullptr : old->ViewOf(view.family);
    notices.Append(
        {Operation::kDefine, step, &view.table, {}, before == nullptr ? nullptr : &before->table});
  }
}

}  // namespace

Watchlist::Watchlist(const store::Catalog& catalog, Targets targets, SourceOptions options,
                     Roster roster, Timestamp needed)
    : catalog_(catalog),
      targets_(std::move(targets)),
      options_(std::move(options)),
      roster_(std::move(roster)),
      leases_(catalog, targets_, options_) {
  for (const Target& target : targets_.items) {
    if (!target.name.is_pattern()) named_.insert(target.name.parts.back());
  }
  for (const auto& [id, member] : roster_.members) {
    ids_[member.name] = id;
    if (member.scan_from) scanning_.insert(id);
    const bool awaits_scan = member.scan_at > needed;
    if (awaits_scan) scans_[member.scan_at].push_back(id);
    const bool is_ahead = awaits_scan && member.joins_late;
    const Timestamp at =
        std::max({needed, roster_.followed, is_ahead ? member.scan_at : Timestamp()});
    binder_.Learn(*catalog.At(id, at), roster_);
    const Lease& lease = leases_.At(id, member, at);
    if (!is_ahead) Activate(lease);
  }
}

std::optional<Timestamp> Watchlist::NextStep(store::Window window) const {
  std::optional<Timestamp> step;
  if (roster_.followed > window.after) return roster_.followed;
  if (!scans_.empty() && scans_.begin()->first <= window.through) step = scans_.begin()->first;
  for (Timestamp after = window.after;;) {
    const auto tables = catalog_.NextChanges({after, step.value_or(window.through)});
    if (tables.empty()) return step;
    after = tables.front()->valid_from;
    for (const store::DescriptorPtr& table : tables) {
      if (LeaseOf(table->id) != nullptr || MayJoin(*table) || LosesExcludedName(*table) ||
          (table->dropped && roster_.rules.entries().contains(table->id))) {
        return after;
      }
    }
  }
}

// A topic belongs to a name. A renamed table keeps its topic only while the feed wants the old
// name, no other table has the old name, and the feed does not want the new one.
Result<SourceState> Watchlist::Follow(Timestamp step, RowBatch& notices) {
  const auto tables = catalog_.NextChanges({step.Prev(), step});
  for (const store::DescriptorPtr& table : tables) {
    const Lease* lease = LeaseOf(table->id);
    if (lease == nullptr) continue;
    const std::string& name = lease->member.name;
    const bool stays =
        !table->dropped && (table->name == name || table->name == lease->descriptor->name ||
                            (IsNamed(name) && !Wants(table->name)));
    TM_TRY(stays ? Alter(*lease, step, notices) : Leave(*lease, step, notices));
  }
  for (const store::DescriptorPtr& table : tables) {
    if (LosesExcludedName(*table)) roster_.rules.SetExcluded(binder_.stated(), table->id, true);
    if (MayJoin(*table)) TM_TRY(Join(*table, notices));
  }
  for (const store::DescriptorPtr& table : tables) {
    if (table->dropped) roster_.rules.Forget(table->id);
  }
  if (scans_.contains(step)) {
    for (const uint32_t id : scans_.at(step)) TM_TRY(Restart(id, step, notices));
  }
  roster_.followed = step;
  SourceState state;
  roster_.PutHeader(state);
  roster_.rules.PutChanges(state);
  for (const uint32_t id : std::exchange(changed_, {})) roster_.PutMember(id, state);
  return state;
}

Tables Watchlist::ToScan(Timestamp step) {
  Tables tables;
  const auto found = scans_.find(step);
  if (found == scans_.end()) return tables;
  for (const uint32_t id : found->second) {
    const auto member = roster_.members.find(id);
    if (member == roster_.members.end() || member->second.scan_at != step || member->second.is_held)
      continue;
    const Lease& lease = leases_.At(id, member->second, step);
    tables[lease.descriptor->storage_id] = &lease;
  }
  return tables;
}

void Watchlist::MarkBegun(Timestamp step) {
  for (const auto& [storage_id, lease] : ToScan(step)) Activate(*lease);
  scans_.erase(step);
}

void Watchlist::SetScanFrom(uint32_t table_id, std::optional<std::string> key, SourceState& state) {
  if (!key && scanning_.erase(table_id) == 0) return;
  if (key) scanning_.insert(table_id);
  roster_.members.at(table_id).scan_from = std::move(key);
  roster_.PutMember(table_id, state);
}

void Watchlist::SetRescan(uint64_t number, std::optional<Rescan> rescan, SourceState& state) {
  roster_.rescans.erase(number);
  if (rescan) roster_.rescans[number] = *std::move(rescan);
  roster_.last_rescan = std::max(roster_.last_rescan, number);
  roster_.PutHeader(state);
  roster_.PutRescan(number, state);
}

std::vector<Error> Watchlist::Missing() const {
  std::vector<Error> missing;
  if (targets_.has_pattern() && ids_.empty())
    missing.push_back({"no table matches the targets yet", "one that does will join the feed"});

  const bool can_keep_out = roster_.rules.Applies(binder_.stated());
  for (const auto& table :
       can_keep_out ? catalog_.Tables(store::kLatest) : std::vector<store::DescriptorPtr>()) {
    if (roster_.members.contains(table->id) || !Wants(table->name)) continue;
    if (const auto obstacle = binder_.FindObstacle(*table, roster_)) missing.push_back(*obstacle);
  }
  for (const auto& [name, family, columns, condition] : targets_.items) {
    if (name.is_pattern()) continue;
    const auto id = ids_.find(name.parts.back());
    const Lease* lease = id == ids_.end() ? nullptr : LeaseOf(id->second);
    if (id == ids_.end()) missing.push_back(TableIsGone(name.parts.back()));
    if (lease != nullptr && !family.empty() &&
        std::ranges::count(lease->descriptor->families, family) == 0) {
      missing.push_back({fmt::format("the table {} has no family {}", id->first, family),
                         "it joins the feed once it is added"});
    }
  }
  return missing;
}

std::vector<TableTrouble> Watchlist::Troubles() const {
  std::vector<TableTrouble> troubles;
  for (const uint32_t id : held_) {
    const Lease& lease = *LeaseOf(id);
    if (const auto misfit = FindMisfit(lease.whole))
      troubles.push_back({lease.member.name, *misfit});
  }
  return troubles;
}

Event Watchlist::AnnounceNewRules(Timestamp at) {
  Event event;
  for (const auto& [id, lease] : active_) {
    if (!roster_.rules.Find(id)->shown) continue;
    const TableVersion& shown = shown_.emplace_back(roster_.rules.TakeShown(lease->whole));
    if (options_.needs.exact_copy)
      event.rows.Append({Operation::kDefine, at, &lease->views.front().table, {}, &shown});
  }
  roster_.rules.PutChanges(event.progress.state);
  return event;
}

bool Watchlist::OwesScan(uint32_t table_id, Timestamp position) const {
  const auto member = roster_.members.find(table_id);
  return member != roster_.members.end() &&
         (member->second.scan_from || member->second.scan_at > position);
}

SourceState Watchlist::ForgetFormerFilters(Timestamp position) {
  const auto owes_scan = [&](uint32_t id) { return OwesScan(id, position); };
  SourceState state;
  if (roster_.rules.ForgetFormer(owes_scan)) roster_.rules.PutChanges(state);
  return state;
}

const Lease* Watchlist::LeaseOf(uint32_t table_id) const {
  const auto found = active_.find(table_id);
  return found == active_.end() ? nullptr : found->second;
}

bool Watchlist::Wants(const std::string& table) const {
  return IsNamed(table) || targets_.MatchesPattern(PathOf(table));
}

// Whether the table has just got a name that the feed wants, or the rules have not fitted it so
// far.
bool Watchlist::MayJoin(const store::Descriptor& table) const {
  if (table.dropped || roster_.members.contains(table.id) || !Wants(table.name)) return false;
  const store::DescriptorPtr before = catalog_.At(table.id, table.valid_from.Prev());
  return before == nullptr || before->name != table.name || binder_.FindObstacle(*before, roster_);
}

bool Watchlist::LosesExcludedName(const store::Descriptor& table) const {
  if (targets_.excluded.empty() || table.dropped || roster_.members.contains(table.id))
    return false;
  const store::DescriptorPtr before = catalog_.At(table.id, table.valid_from.Prev());
  return before != nullptr && before->name != table.name && targets_.Excludes(PathOf(before->name));
}

Status Watchlist::Notify(Operation operation, const Lease& lease, Timestamp step,
                         RowBatch& notices) const {
  for (const View& view : lease.views) {
    Row notice{operation, step, &view.table};
    notice.awaits_scan = operation == Operation::kDrop && OwesScan(lease.descriptor->id, step);
    TM_ASSIGN(const bool passes, ShouldPassOn(notice, options_));
    if (passes) notices.Append(notice);
  }
  return {};
}

Status Watchlist::Leave(const Lease& lease, Timestamp step, RowBatch& notices) {
  TM_TRY(Notify(Operation::kDrop, lease, step, notices));
  const store::Descriptor& table = *lease.descriptor;
  LogInfo("the table {} has left the feed", lease.member.name);
  roster_.last_version = std::max(roster_.last_version, lease.member.version_base + table.version);
  roster_.members.erase(table.id);
  ids_.erase(lease.member.name);
  active_.erase(table.id);
  scanning_.erase(table.id);
  held_.erase(table.id);
  current_.erase(table.storage_id);
  changed_.insert(table.id);
  return {};
}

Status Watchlist::Alter(const Lease& old, Timestamp step, RowBatch& notices) {
  const uint32_t id = old.descriptor->id;
  Member& member = roster_.members.at(id);
  binder_.Learn(*catalog_.At(id, step), roster_);
  const Lease& lease = leases_.At(id, member, step);
  const Catchup catchup = CatchupBetween(old.whole, lease.whole);
  const bool restarts =
      !member.is_held &&
      (catchup == Catchup::kRestart ||
       (!old.views.empty() && !lease.views.empty() &&
        ChangesKeyBytes(old.views.front().table, lease.views.front().table, options_)));
  if (restarts || lease.descriptor->storage_id != old.descriptor->storage_id) {
    TM_TRY(Notify(Operation::kTruncate, old, step, notices));
  }
  const bool is_event = CompareLeases(old, lease).is_event(options_);
  if (is_event && options_.schema_policy == SchemaPolicy::kStop) {
    return SchemaChangeOccurred(member.name, step);
  }
  if (restarts) LogInfo("the table {} starts over, with a truncate and a scan", member.name);
  if (FindMisfit(lease.whole)) {
    member.is_held = member.restarts = true;
    member.scan_from.reset();
    scanning_.erase(id);
    changed_.insert(id);
  } else if (restarts || member.is_held || catchup == Catchup::kScan ||
             (is_event && options_.schema_policy == SchemaPolicy::kBackfill)) {
    OweScan(id, step);
  }
  Define(&old, lease, step, notices);
  current_.erase(old.descriptor->storage_id);
  Activate(lease);
  return {};
}

Status Watchlist::Join(const store::Descriptor& table, RowBatch& notices) {
  const Timestamp step = table.valid_from;
  if (const auto holder = ids_.find(table.name); holder != ids_.end()) {
    const Lease* renamed = LeaseOf(holder->second);
    if (renamed == nullptr) return {};  // ALTER CHANGEFEED has added a later table of this name.
    TM_TRY(Leave(*renamed, step, notices));
  }
  if (binder_.FindObstacle(table, roster_)) {
    roster_.rules.NoteSkipped(binder_.stated(), binder_.SubjectOf(table, table.name));
    return {};
  }
  LogInfo("the table {} joins the feed", table.name);
  const Member& member = roster_.members[table.id] = {table.name, roster_.last_version, step, true};
  roster_.rules.Succeed(binder_.stated(), binder_.SubjectOf(table, table.name));
  binder_.Learn(table, roster_);
  ids_[table.name] = table.id;
  scans_[step].push_back(table.id);
  changed_.insert(table.id);
  Define(nullptr, leases_.At(table.id, member, step), step, notices);
  return {};
}

Status Watchlist::Restart(uint32_t id, Timestamp step, RowBatch& notices) {
  const Lease* lease = LeaseOf(id);
  if (lease == nullptr || FindMisfit(lease->whole)) return {};
  Member& member = roster_.members.at(id);
  if (!member.restarts || member.scan_at != step) return {};
  LogInfo("the table {} starts over, with a truncate and a scan", member.name);
  TM_TRY(Notify(Operation::kTruncate, *lease, step, notices));
  // An exact copy cannot keep the rows that the rules no longer let through.
  if (options_.needs.exact_copy && options_.on_truncate == OnRemoval::kIgnore)
    notices.Append({Operation::kTruncate, step, &lease->views.front().table});
  member.restarts = member.is_held = false;
  changed_.insert(id);
  Activate(*lease);
  return {};
}

// A scan that is owed later sends the new shape too.
void Watchlist::OweScan(uint32_t id, Timestamp step) {
  Member& member = roster_.members.at(id);
  if (member.scan_at >= step) return;
  member.scan_at = step;
  member.joins_late = false;
  scans_[step].push_back(id);
  changed_.insert(id);
}

void Watchlist::Activate(const Lease& lease) {
  const uint32_t id = lease.descriptor->id;
  active_[id] = &lease;
  if (roster_.members.at(id).is_held) {
    held_.insert(id);
  } else {
    held_.erase(id);
    current_[lease.descriptor->storage_id] = &lease;
  }
}

}  // namespace tidemark::poller
