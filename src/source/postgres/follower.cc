#include "source/postgres/follower.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "source/postgres/catalog_changes.h"
#include "source/postgres/description.h"
#include "source/postgres/gap.h"
#include "source/postgres/scan.h"
#include "source/postgres/slot.h"

namespace tidemark::pg {
namespace {

// More than the usual heartbeat interval, whose looks then leave no need for others.
constexpr Duration kLookInterval = std::chrono::milliseconds(1500);

constexpr Duration kRetryInterval = std::chrono::milliseconds(200);

// For a try that no scan waits for, and that may wait for a lock.
constexpr Duration kRepublishInterval = std::chrono::seconds(30);

Error ScanPastEnd() {
  return {
      "end_time has passed while a scan was still owed, and the rows as they were then are gone",
      "end the feed with tidemark drop or CANCEL JOB, and create it again with a later end_time",
      Retry::kNever};
}

bool NeedsScan(const CatalogChanges& changes, const Options& options, const TableSet& tables) {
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
      reader_(parts.config, position, parts.stream, parts.tables, watch_, parts.catalog,
              parts.out) {}

Status Follower::Run() {
  // The sink may have found out only since the look that it cannot remove one partition's rows.
  if (parts_.tables.catalog().pending) {
    for (AlteredTable& altered : parts_.tables.EditHead().pending->altered) {
      altered.restarts |=
          !altered.lost.empty() && parts_.config.RestartsAtDrop(altered.live.shape.topic);
    }
  }
  Status status = Follow();
  if (status || !status.error().lasting()) return status;
  TM_TRY(reader_.Flush());
  if (status.error().kind == ErrorKind::kUnfitRow) return NoteUndecodable(status.error());
  if (const auto change = reader_.schema_stop()) {
    TM_ASSIGN(const CatalogWatch::Survey survey, watch_.Look());
    if (survey.obstacle || NeedsScan(survey.changes, parts_.config.options, parts_.tables))
      return status;
    TM_TRY(reader_.Flush({.resolved = {{NodeSpan(), change->Prev()}}}));
  }
  return status;
}

// The next attempt starts over, if on_gap allows that.
Status Follower::NoteUndecodable(const Error& error) {
  const std::string gap =
      "PostgreSQL cannot decode the next transaction in its log: " + error.cause;
  if (parts_.config.options.on_gap == OnGap::kRescan) {
    parts_.tables.EditHead().undecodable = gap;
    TM_TRY(reader_.Announce({.save_now = true}));
  }
  return GapError(gap, parts_.config);
}

Status Follower::Follow() {
  while (true) {
    if (SourceState reach; parts_.promotions.PutChanges(reach)) {
      TM_TRY(reader_.Flush());
      TM_TRY(parts_.out.Push({.progress = {.state = std::move(reach), .save_now = true}},
                             parts_.catalog.stop()));
    }
    TM_ASSIGN(const Standing standing, Settle());
    if (standing == Standing::kAtEnd) return Finish();
    if (std::exchange(is_due_, false)) {
      due_by_ = MonotonicNow() + parts_.config.heartbeat_interval * 3 / 2;
      if (standing == Standing::kSettled && past_start_) {
        TM_TRY(
            reader_.Announce({.resolved = {{NodeSpan(), std::max(reader_.clock(), scanned_at_)}}}));
      }
    }
    // A try that has waited for a lock must leave the stream most of the time.
    const Duration rest = standing == Standing::kWaiting
                              ? std::max({watch_.rest(), 2 * publish_wait_, kRetryInterval})
                              : watch_.rest();
    TM_ASSIGN(const Outcome outcome, ReadInterval(rest));
    if (outcome == Outcome::kAtEnd) return Finish();
  }
}

Result<Follower::Standing> Follower::Settle() {
  TableSet& tables = parts_.tables;
  for (bool has_moved = true; has_moved;) {
    if (!tables.catalog().pending) TM_TRY(Look());
    has_moved = tables.catalog().pending.has_value();
    if (!has_moved && !tables.OwesScan()) {
      if (!is_republished_ && MonotonicNow() >= republish_due_) TM_TRY(Republish());
      return Standing::kSettled;
    }
    while (tables.catalog().pending) {
      TM_ASSIGN(const Outcome outcome, reader_.ReadTransaction());
      if (outcome == Outcome::kAtEnd) return Standing::kAtEnd;
      // A failover may have lost an earlier attempt's marker. The next look finds the same again.
      const auto& pending = tables.catalog().pending;
      if (pending && parts_.heartbeat.NumberOf(reader_.heartbeat()) &&
          !parts_.heartbeat.NumberOf(pending->marker)) {
        tables.EditHead().pending.reset();
      }
    }
    if (has_moved) TM_TRY(reader_.Announce({.save_now = true}));
    is_republished_ &= !has_moved;
    TM_TRY(Republish());
    // A partition's drop has to come before the rows of one that has taken its name or its keys.
    if (HasGoneLeaf(tables.catalog())) {
      has_moved = true;
      continue;
    }
    if (tables.LeavesToScan().empty()) continue;
    TM_ASSIGN(const bool is_clear, open_writers_.HaveEnded(parts_.catalog));
    if (!is_clear) continue;

    TM_ASSIGN(const bool has_scanned, ScanBehindStream());
    has_moved |= has_scanned;
  }
  return Standing::kWaiting;
}

// The changes are saved before the stream can come to their marker.
Status Follower::Look() {
  TableSet& tables = parts_.tables;
  const Options& options = parts_.config.options;
  TM_ASSIGN(CatalogWatch::Survey survey, watch_.Look());
  if (survey.obstacle) {
    const Status delivered = DeliverUpToNow();
    return delivered || delivered.error().lasting() ? *survey.obstacle : delivered.error();
  }
  if (IsQuiet(survey.changes, tables.catalog())) {
    return Apply(survey.changes, options, tables, {});
  }
  for (const AlteredTable& altered : survey.changes.altered) {
    if (!HoldsRowsBack(altered, options)) continue;
    WatchedTable& table = tables.Edit(altered.live.root());
    table.has_gap = table.is_suspended = true;
  }
  TM_ASSIGN(const uint64_t number, parts_.heartbeat.BeatNow());
  survey.changes.marker = parts_.heartbeat.ContentOf(number);
  tables.EditHead().pending = std::move(survey.changes);
  return reader_.Announce({.save_now = true});
}

// A table that is locked, or has just been replaced, is tried again at the next look.
Status Follower::Republish() {
  const Config& config = parts_.config;
  if (!config.owns_publication()) return {};
  std::vector<WatchedTable*> unpublished;
  for (const auto& [root, table] : parts_.tables.catalog().tables) {
    if (std::ranges::count(table.leaves, 0U, &WatchedLeaf::membership) == 0) continue;
    unpublished.push_back(&parts_.tables.Edit(root));
  }
  const Instant start = MonotonicNow();
  Status done = PublishTables(parts_.catalog, config, unpublished);
  publish_wait_ = done ? Duration() : MonotonicNow() - start;
  if (done && !is_republished_) {
    const FeedCatalog& catalog = parts_.tables.catalog();
    done = PublishRoots(parts_.catalog, config.publication(), PartitionedOf(catalog));
    if (done) {
      done = UnpublishOthers(parts_.catalog, config.publication(), RelationsOf(catalog))
                 .map([](bool /*has_found*/) {});
    }
    is_republished_ = done.has_value();
    first_beat_after_ = parts_.heartbeat.latest() + 1;
  }
  if (done || done.error().stopped()) return done;
  republish_due_ = MonotonicNow() + kRepublishInterval;
  LogWarning("the publication is not up to date yet: {}", done.error().cause);
  return parts_.catalog.Execute("SELECT");
}

Result<ChangeReader::Outcome> Follower::ReadInterval(Duration rest) {
  const Instant rested = MonotonicNow() + rest;
  const Instant next_look = std::max(rested, MonotonicNow() + kLookInterval);
  while (true) {
    TM_ASSIGN(const Outcome outcome, reader_.ReadTransaction({}, is_due_ ? rested : next_look));
    if (outcome != Outcome::kCommitted) return outcome;
    const auto number = parts_.heartbeat.NumberOf(reader_.heartbeat());
    // Commits from just before the start time was read may still follow, until one of these holds.
    past_start_ |= number || reader_.clock().wall_nanos > from_.start.wall_nanos;
    if (is_republished_ && number >= first_beat_after_ &&
        !parts_.tables.catalog().streams_only_own) {
      parts_.tables.EditHead().streams_only_own = true;
    }
    // Behind a backlog no fresh heartbeat comes, and the time alone decides.
    const Instant now = MonotonicNow();
    is_due_ |= (number && *number == parts_.heartbeat.latest()) || now >= due_by_;
    if (now >= (is_due_ ? rested : next_look)) return outcome;
  }
}

// The stream is delivered up to the new snapshot for all keys, scanned or not: a row that an
// earlier attempt sent may have been deleted since, and only the stream can say so.
Result<bool> Follower::ScanBehindStream() {
  const Config& config = parts_.config;
  const std::stop_token& stop = parts_.catalog.stop();
  TM_TRY(reader_.Announce({.save_now = true}));
  TM_TRY(parts_.heartbeat.BeatNow());  // Takes the clock past every earlier scan and frontier.
  std::unique_ptr<Scan> scan;
  Lsn snapshot_point;
  {
    TM_ASSIGN(Connection exporter, config.Connect(Connection::Mode::kReplication, stop));
    TM_ASSIGN(const NewSlot slot, CreateSlot(exporter, parts_.catalog,
                                             config.own_name() + "_scan_" + RandomHex(8), true));
    TM_ASSIGN(scan, Scan::Open(config, slot.snapshot, parts_.tables, from_.ahead, stop));
    snapshot_point = slot.consistent_point;
  }
  TM_TRY(parts_.heartbeat.BeatNow());  // Makes sure that a transaction follows the snapshot.
  for (Outcome outcome = Outcome::kCommitted; outcome != Outcome::kAtLimit;) {
    TM_ASSIGN(outcome, reader_.ReadTransaction(snapshot_point));
    if (outcome == Outcome::kAtEnd) return ScanPastEnd();
  }
  parts_.tables.MarkJoined(scan->Leaves());
  TM_TRY(reader_.Announce({.save_now = true}));
  scanned_at_ = reader_.clock().Next();  // The clock leaves this tick free.
  TM_ASSIGN(const size_t count, scan->Run({snapshot_point, scanned_at_}, parts_.catalog, parts_.out,
                                          *config.scan_progress));
  TM_TRY(reader_.Announce({.save_now = true}));
  return count > 0;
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

// DDL that is found only now may have come before the end or after it.
Status Follower::Finish() {
  const Options& options = parts_.config.options;
  TM_ASSIGN(const CatalogWatch::Survey survey, watch_.Look());
  if (survey.obstacle) return *survey.obstacle;
  if (NeedsScan(survey.changes, options, parts_.tables)) return ScanPastEnd();
  if (!IsQuiet(survey.changes, parts_.tables.catalog())) {
    LogWarning("a drop or a schema change was found only after end_time, so it is not sent");
  }
  return reader_.Flush({.resolved = {{NodeSpan(), options.end_time.value_or(Timestamp{}).Prev()}}});
}

}  // namespace tidemark::pg
