#include "source/postgres/stream/follower.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/catalog/changes.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/scan/scan.h"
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

bool HasGoneLeaf(const FeedCatalog& catalog) {
  return std::ranges::any_of(catalog.tables, [](const auto& entry) {
    return std::ranges::any_of(entry.second.leaves, &WatchedLeaf::is_gone);
  });
}

}  // namespace

Follower::Follower(const Parts& parts, const Checkpoint& from, Position position)
    : parts_(parts),
      from_(from),
      watch_(parts.catalog, parts.config, parts.tables),
      reader_(parts.config, position, parts.stream, parts.tables, watch_, parts.catalog, parts.out),
      plan_(from.start, parts.config.heartbeat_interval, MonotonicNow()) {}

Status Follower::Run() {
  // The pending changes may date from before the source was told that consumers cannot remove one
  // partition's rows.
  if (parts_.tables.catalog().pending) {
    for (AlteredTable& altered : parts_.tables.EditHeader().pending->altered) {
      altered.restarts |=
          !altered.lost.empty() && parts_.config.RestartsAtDrop(altered.live.shape.topic);
    }
  }
  Status status = Follow();
  scan_.reset();  // What follows may wait for the sink, and must hold no snapshot meanwhile.
  if (status || !status.error().is_permanent()) return status;
  TM_TRY(reader_.Flush());
  if (status.error().kind == ErrorKind::kUnfitRow) return NoteUndecodable(status.error());
  if (const auto change = reader_.schema_stop()) {
    TM_ASSIGN(const CatalogWatch::Report report, watch_.Check());
    if (report.obstacle || NeedsScan(report.changes, parts_.config.options, parts_.tables))
      return status;
    TM_TRY(reader_.Flush({.resolved = {{NodeSpan(), change->Prev()}}}));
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
  TM_TRY(SavePromotions());
  while (!is_at_end_) TM_TRY(Take(plan_.Next(GatherFacts())));
  return Finish();
}

FollowPlan::Facts Follower::GatherFacts() const {
  const TableSet& tables = parts_.tables;
  const bool owes_scan = tables.OwesScan();
  return {.now = MonotonicNow(),
          .clock = reader_.clock(),
          .has_pending_changes = tables.catalog().pending.has_value(),
          .owes_scan = owes_scan,
          .can_scan = owes_scan && !tables.LeavesToScan().empty(),
          .has_gone_leaf = HasGoneLeaf(tables.catalog()),
          .catalog_rest = watch_.rest()};
}

Status Follower::Take(const FollowPlan::Action& action) {
  using Step = FollowPlan::Step;
  switch (action.step) {
    case Step::kCheckCatalog:
      return CheckCatalog();
    case Step::kReadToMarker:
      return ReadToMarker();
    case Step::kPublish:
      return Publish();
    case Step::kOpenSnapshot:
      return OpenSnapshot();
    case Step::kReadToSnapshot:
      return ReadToSnapshot();
    case Step::kScan:
      return ScanAt(action.timestamp);
    case Step::kResolve:
      return reader_.Announce({.resolved = {{NodeSpan(), action.timestamp}}});
    case Step::kReadStream:
      break;
  }
  TM_TRY(ReadStream());
  return is_at_end_ ? Status() : SavePromotions();
}

Status Follower::SavePromotions() {
  SourceState bound;
  if (!parts_.promotions.PutChanges(bound)) return {};
  TM_TRY(reader_.Flush());
  return parts_.out.Push({.progress = {.state = std::move(bound), .save_now = true}},
                         parts_.catalog.stop());
}

// The changes are saved before the stream can come to their marker.
Status Follower::CheckCatalog() {
  TableSet& tables = parts_.tables;
  const SourceOptions& options = parts_.config.options;
  TM_ASSIGN(CatalogWatch::Report report, watch_.Check());
  if (report.obstacle) {
    const Status delivered = DeliverUpToNow();
    return delivered || delivered.error().is_permanent() ? *report.obstacle : delivered.error();
  }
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
    TM_ASSIGN(const Outcome outcome, reader_.ReadTransaction());
    is_at_end_ = outcome == Outcome::kAtEnd;
    if (is_at_end_) return {};
    // A failover may have lost an earlier attempt's marker. Forget the pending changes, which the
    // next check finds again.
    if (pending && parts_.heartbeat.NumberOf(reader_.heartbeat()) &&
        !parts_.heartbeat.NumberOf(pending->marker)) {
      parts_.tables.EditHeader().pending.reset();
    }
  }
  return reader_.Announce({.save_now = true});
}

// A table that is locked, or has just been replaced, is tried again after a later check.
Status Follower::Publish() {
  const Config& config = parts_.config;
  if (!config.owns_publication()) return {};
  std::vector<WatchedTable*> unpublished;
  for (const auto& [root, table] : parts_.tables.catalog().tables) {
    if (std::ranges::count(table.leaves, 0U, &WatchedLeaf::membership) == 0) continue;
    unpublished.push_back(&parts_.tables.Edit(root));
  }
  const Instant start = MonotonicNow();
  Status done = PublishTables(parts_.catalog, config, unpublished);
  const Duration waited = done ? Duration() : MonotonicNow() - start;
  if (done && !plan_.is_published()) {
    const FeedCatalog& catalog = parts_.tables.catalog();
    done = PublishRoots(parts_.catalog, config.publication(), PartitionedOf(catalog));
    if (done) {
      done = UnpublishOthers(parts_.catalog, config.publication(), RelationsOf(catalog))
                 .map([](bool /*has_found*/) {});
    }

    first_beat_after_ = parts_.heartbeat.latest() + 1;
  }
  if (done) plan_.NotePublished();
  if (done || done.error().stopped()) return done;
  plan_.NotePublishFailed(MonotonicNow(), waited);
  LogWarning("the publication is not up to date yet: {}", done.error().cause);
  return parts_.catalog.Execute("SELECT");
}

Status Follower::OpenSnapshot() {
  TM_ASSIGN(const bool is_clear, open_writers_.HaveEnded(parts_.catalog));
  plan_.NoteSnapshot(is_clear);
  if (!is_clear) return {};
  const Config& config = parts_.config;
  const std::stop_token& stop = parts_.catalog.stop();
  TM_TRY(reader_.Announce({.save_now = true}));
  TM_TRY(parts_.heartbeat.BeatNow());  // Takes the clock past every earlier scan and frontier.
  TM_ASSIGN(Connection exporter, config.Connect(Connection::Mode::kReplication, stop));
  TM_ASSIGN(const NewSlot slot, CreateSlot(exporter, parts_.catalog,
                                           config.own_name() + "_scan_" + RandomHex(8), true));
  TM_ASSIGN(scan_, Scan::Open(config, slot.snapshot, parts_.tables, from_.ahead, stop));
  snapshot_point_ = slot.consistent_point;
  return {};
}

Status Follower::ReadToSnapshot() {
  TM_TRY(parts_.heartbeat.BeatNow());  // Makes sure that a transaction follows the snapshot.
  for (Outcome outcome = Outcome::kCommitted; outcome != Outcome::kAtLimit;) {
    TM_ASSIGN(outcome, reader_.ReadTransaction(snapshot_point_));
    if (outcome == Outcome::kAtEnd) return ScanPastEnd();
  }
  parts_.tables.Apply(scan_->Leaves(), TableEvent::kSnapshotReached);
  return reader_.Announce({.save_now = true});
}

Status Follower::ScanAt(Timestamp timestamp) {
  const std::unique_ptr<Scan> scan = std::move(scan_);
  TM_ASSIGN(const size_t leaves, scan->Run({snapshot_point_, timestamp}, parts_.catalog, parts_.out,
                                           *parts_.config.scan_progress));
  plan_.NoteScanned(leaves > 0);
  return reader_.Announce({.save_now = true});
}

Status Follower::ReadStream() {
  while (true) {
    TM_ASSIGN(const Outcome outcome, reader_.ReadTransaction({}, plan_.read_deadline()));
    is_at_end_ = outcome == Outcome::kAtEnd;
    if (outcome != Outcome::kCommitted) return {};
    const auto number = parts_.heartbeat.NumberOf(reader_.heartbeat());
    if (plan_.is_published() && number >= first_beat_after_ &&
        !parts_.tables.catalog().streams_only_own) {
      parts_.tables.EditHeader().streams_only_own = true;
    }
    const bool is_latest = number && *number == parts_.heartbeat.latest();
    if (!plan_.NoteCommit({MonotonicNow(), reader_.clock(), number.has_value(), is_latest}))
      return {};
  }
}

Status Follower::DeliverUpToNow() {
  TM_ASSIGN(const uint64_t barrier, parts_.heartbeat.BeatNow());
  while (true) {
    TM_ASSIGN(const Outcome outcome, reader_.ReadTransaction());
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
  if (NeedsScan(report.changes, options, parts_.tables)) return ScanPastEnd();
  if (!IsQuiet(report.changes, parts_.tables.catalog())) {
    LogWarning("a drop or a schema change was found only after end_time, so it is not sent");
  }
  return reader_.Flush({.resolved = {{NodeSpan(), options.end_time.value_or(Timestamp{}).Prev()}}});
}

}  // namespace tidemark::pg
