#include "source/postgres/stream/follower.h"

#include <algorithm>
#include <iterator>

#include "base/log.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/catalog/changes.h"
#include "source/postgres/catalog/sessions.h"
#include "source/postgres/scan/snapshot_scan.h"
#include "source/postgres/stream/gap.h"

namespace tidemark::pg {
namespace {

Error ScanPastEnd() {
  return {
      "end_time has passed while a scan was still owed, and the rows as they were then are gone",
      "end the feed with tidemark drop or CANCEL JOB, and create it again with a later end_time",
      Retry::kNever};
}

bool NeedsScan(const CatalogChanges& changes, const SourceOptions& options,
               const TableSet& tables) {
  const auto needs_scan = [&](const AlteredTable& altered) {
    const auto is_new = [&](const WatchedLeaf& leaf) { return tables.Find(leaf.oid) == nullptr; };
    return altered.restarts || std::ranges::any_of(altered.live.leaves, is_new) ||
           (altered.change.is_event(options) && options.schema_policy == SchemaPolicy::kBackfill);
  };
  return tables.OwesScan() || !changes.joined.empty() ||
         std::ranges::any_of(changes.altered, needs_scan);
}

}  // namespace

Follower::Follower(const Parts& parts, Start start)
    : parts_(parts),
      pace_(parts.out),
      watch_(parts.catalog, parts.config, parts.tables),
      owed_(std::move(start.owed)),
      reader_({parts.config, parts.catalog, parts.tables, parts.stream, parts.heartbeat, watch_,
               pieces_, owed_, pace_},
              start.position),
      publisher_(parts.config, parts.tables,
                 [&heartbeat = parts.heartbeat] { heartbeat.Hasten(); }),
      joining_(parts.catalog, parts.tables, parts.heartbeat),
      scanner_({parts.config, parts.catalog, parts.tables, parts.heartbeat, reader_, pieces_, owed_,
                pace_},
               std::move(start.places), std::move(start.finished)),
      plan_(start.feed_start, parts.config.heartbeat_interval, MonotonicNow()),
      last_rescan_(start.last_rescan) {
  pieces_.AddSuspects(start.suspects);
}

Status Follower::Run() {
  // The pending changes may date from before the source was told that consumers cannot remove one
  // partition's rows.
  if (parts_.tables.catalog().pending) {
    for (AlteredTable& altered : parts_.tables.EditHeader().pending->altered)
      altered.restarts |=
          RestartsAtDrop(*parts_.tables.Find(altered.live.root()), altered, parts_.config);
  }
  Status status = Follow();
  if (status || !status.error().is_permanent()) return status;
  TM_TRY(reader_.Drain());
  if (status.error().kind == ErrorKind::kUnfitRow) return NoteUndecodable(status.error());
  if (const auto change = reader_.schema_stop()) {
    TM_ASSIGN(const CatalogWatch::Report report, watch_.Check());
    if (report.obstacle || !report.troubles.empty() ||
        NeedsScan(report.changes, parts_.config.options, parts_.tables)) {
      return status;
    }
    TM_TRY(reader_.Drain({.resolved = {{NodeSpan(), change->Prev()}}}));
  }
  return status;
}

// Returns the gap's error. If on_gap allows, first saves the cause, so that the next attempt starts
// over.
Status Follower::NoteUndecodable(const Error& error) {
  const std::string gap =
      "PostgreSQL cannot decode the next transaction in its log: " + error.cause;
  if (parts_.config.options.on_gap == OnGap::kRescan) {
    parts_.tables.EditHeader().undecodable = gap;
    TM_TRY(reader_.Announce({.save_now = true}));
  }
  return GapError(gap, parts_.config);
}

Status Follower::Follow() {
  // Without a snapshot, every transaction of a backlog would be remembered as perhaps unseen.
  TM_ASSIGN(Snapshot snapshot, ReadSnapshot(parts_.catalog));
  pieces_.Observe(std::move(snapshot));
  TM_TRY(SavePromotions());
  while (!is_at_end_) TM_TRY(Take(plan_.Next(GatherFacts())));
  return Finish();
}

FollowPlan::Facts Follower::GatherFacts() const {
  const TableSet& tables = parts_.tables;
  return {.now = MonotonicNow(),
          .clock = reader_.clock(),
          .has_pending_changes = tables.catalog().pending.has_value(),
          .is_held_back = !troubled_.empty() || !owed_.empty() || tables.OwesScan(),
          .scanned_at = scanner_.scanned_at(),
          .catalog_rest = watch_.rest()};
}

Status Follower::Take(const FollowPlan::Action& action) {
  using Step = FollowPlan::Step;
  switch (action.step) {
    case Step::kCheckCatalog:
      return CheckCatalog();
    case Step::kReadToMarker:
      return ReadToMarker();
    case Step::kStartScans:
      return StartScans();
    case Step::kResolve:
      return reader_.Resolve(action.timestamp);
    case Step::kReadStream:
      break;
  }
  TM_TRY(ReadStream());
  return is_at_end_ ? Status() : SavePromotions();
}

Status Follower::SavePromotions() {
  SourceState bound;
  if (!parts_.promotions.PutChanges(bound)) return {};
  return reader_.Insert({.progress = {.state = std::move(bound), .save_now = true}});
}

// The changes are saved before the stream can come to their marker.
Status Follower::CheckCatalog() {
  TableSet& tables = parts_.tables;
  const SourceOptions& options = parts_.config.options;
  const uint64_t generation = tables.generation();
  TM_ASSIGN(CatalogWatch::Report report, watch_.Check());
  // A gap is saved at once, since its cause may be undone without a trace.
  if (tables.generation() != generation) TM_TRY(reader_.Announce({.save_now = true}));
  if (report.obstacle) {
    const Status delivered = DeliverUpToNow();
    return delivered || delivered.error().is_permanent() ? *report.obstacle : delivered.error();
  }
  troubled_ = std::move(report.troubles);
  if (IsQuiet(report.changes, tables.catalog())) {
    return Apply(report.changes, options, tables, {});
  }
  for (const AlteredTable& altered : report.changes.altered) {
    if (HoldsRowsBack(altered, options))
      tables.Edit(altered.live.root()).Apply(TableEvent::kGapReached);
  }
  TM_ASSIGN(const uint64_t number, parts_.heartbeat.BeatNow());
  report.changes.marker = parts_.heartbeat.ContentOf(number);
  tables.EditHeader().pending = std::move(report.changes);
  return reader_.Announce({.save_now = true});
}

Status Follower::ReadToMarker() {
  const std::optional<CatalogChanges>& pending = parts_.tables.catalog().pending;
  while (pending) {
    TM_ASSIGN(const Outcome outcome, ReadTransaction());
    is_at_end_ = outcome == Outcome::kAtEnd;
    if (is_at_end_) return {};
    // A failover may have lost an earlier attempt's marker. Forget the pending changes, which the
    // next check finds again.
    if (pending && parts_.heartbeat.NumberOf(reader_.heartbeat()) &&
        !parts_.heartbeat.NumberOf(pending->marker)) {
      parts_.tables.EditHeader().pending.reset();
    }
  }
  publisher_.NoteChanges();
  return reader_.Announce({.save_now = true});
}

Status Follower::StartScans() {
  publisher_.Advance(troubled_);
  if (!publisher_.is_exact()) {
    first_exact_beat_.reset();
  } else if (!first_exact_beat_) {
    first_exact_beat_ = parts_.heartbeat.next();
  }
  TM_ASSIGN(const Snapshot snapshot, ReadSnapshot(parts_.catalog));
  pieces_.Observe(snapshot);
  TM_TRY(joining_.Look(snapshot, troubled_));
  TM_TRY(TakeUpRescans());

  std::vector<TableTrouble> troubles;
  for (const auto& [root, trouble] : troubled_) troubles.push_back(trouble);
  for (const auto& [root, trouble] : publisher_.troubles()) troubles.push_back(trouble);
  std::ranges::move(joining_.Troubles(), std::back_inserter(troubles));
  std::ranges::move(scanner_.Troubles(), std::back_inserter(troubles));
  if (parts_.config.table_status != nullptr)
    parts_.config.table_status->SetTroubles(std::move(troubles));
  return {};
}

Status Follower::TakeUpRescans() {
  const Config& config = parts_.config;
  const uint64_t known = last_rescan_;
  for (const RescanRequest& request :
       config.rescans ? config.rescans() : std::vector<RescanRequest>()) {
    if (request.number <= last_rescan_) continue;
    last_rescan_ = request.number;
    config.table_status->ForgetFailedRescan();
    for (const auto& [root, table] : parts_.tables.catalog().tables) {
      const auto& [database, schema, name] = table.shape.path;
      if (schema != request.table.parts.at(1) || name != request.table.parts.at(2)) continue;
      LogInfo("rescanning {}", table.name);
      parts_.tables.AddRescan(
          {.root = root, .condition = request.condition, .sweeps = config.copy_reader != nullptr});
    }
  }
  if (last_rescan_ == known) return {};
  TM_TRY(scanner_.Advance());  // Shows the scan before the request counts as taken up.
  return reader_.Announce(
      {.state = {{kRescanEntry, std::to_string(last_rescan_)}}, .save_now = true});
}

Result<Follower::Outcome> Follower::ReadTransaction(Instant deadline) {
  while (true) {
    // A replay must deliver the changes of a joining leaf from the same place on.
    if (joining_.Begin(reader_.last_heartbeat())) TM_TRY(reader_.Announce({.save_now = true}));
    TM_TRY(scanner_.Advance());
    TM_ASSIGN(const Outcome outcome, reader_.ReadTransaction(std::min(deadline, scanner_.due())));
    if (outcome != Outcome::kIdle || MonotonicNow() >= deadline) return outcome;
  }
}

Status Follower::ReadStream() {
  while (true) {
    TM_ASSIGN(const Outcome outcome, ReadTransaction(plan_.read_deadline()));
    is_at_end_ = outcome == Outcome::kAtEnd;
    if (outcome != Outcome::kCommitted) return {};
    const auto number = parts_.heartbeat.NumberOf(reader_.heartbeat());
    if (first_exact_beat_ && number >= first_exact_beat_ &&
        !parts_.tables.catalog().streams_only_own)
      parts_.tables.EditHeader().streams_only_own = true;
    const bool is_latest = number && *number == parts_.heartbeat.latest();
    if (!plan_.NoteCommit({MonotonicNow(), reader_.clock(), number.has_value(), is_latest}))
      return {};
  }
}

Status Follower::DeliverUpToNow() {
  TM_ASSIGN(const uint64_t barrier, parts_.heartbeat.BeatNow());
  while (true) {
    TM_ASSIGN(const Outcome outcome, reader_.ReadTransaction(Instant::max()));
    if (outcome == Outcome::kAtEnd || parts_.heartbeat.NumberOf(reader_.heartbeat()) == barrier) {
      return {};
    }
  }
}

// Resolves the feed up to end_time. DDL that is found only now may have come before or after that
// time.
Status Follower::Finish() {
  const SourceOptions& options = parts_.config.options;
  TM_ASSIGN(const CatalogWatch::Report report, watch_.Check());
  if (report.obstacle) return *report.obstacle;
  if (!report.troubles.empty()) return report.troubles.begin()->second.error;
  if (NeedsScan(report.changes, options, parts_.tables)) return ScanPastEnd();
  if (!IsQuiet(report.changes, parts_.tables.catalog())) {
    LogWarning("a drop or a schema change was found only after end_time, so it is not sent");
  }
  if (!parts_.tables.catalog().rescans.empty()) LogWarning("end_time has cut a rescan short");
  return reader_.Drain({.resolved = {{NodeSpan(), options.end_time.value_or(Timestamp{}).Prev()}}});
}

}  // namespace tidemark::pg
