#include "source/postgres/follower.h"

#include <algorithm>

#include "base/text.h"
#include "source/postgres/scan.h"
#include "source/postgres/slot.h"

namespace tidemark::pg {
namespace {

Error ScanPastEnd() {
  return {
      "end_time has passed while a scan was still owed, and the rows as they were then are gone",
      "end the feed with tidemark drop or CANCEL JOB, and create it again with a later end_time",
      Retry::kNever};
}

}  // namespace

Follower::Follower(const Parts& parts, const Checkpoint& from, Position position)
    : parts_(parts),
      from_(from),
      watch_(parts.catalog, parts.config, parts.tables),
      reader_(parts.config, position, parts.stream, parts.tables, watch_, parts.catalog,
              parts.out) {}

Status Follower::Run() {
  Status status = Follow();
  if (!status && status.error().lasting()) TM_TRY(reader_.Flush());
  return status;
}

Status Follower::Follow() {
  for (bool may_resolve = false;; may_resolve = past_start_) {
    TM_TRY(watch_.Poll());
    if (const std::optional<Error> obstacle = watch_.obstacle()) {
      Status delivered = DeliverUpToNow();
      if (delivered || delivered.error().lasting()) return *obstacle;
      return delivered;
    }
    if (!parts_.tables.LeavesToScan().empty()) {
      TM_TRY(ScanBehindStream());
    } else if (may_resolve) {
      TM_TRY(
          reader_.Announce({.resolved = {{NodeSpan(), std::max(reader_.clock(), scanned_at_)}}}));
    }
    TM_ASSIGN(const Outcome outcome, ReadInterval());
    if (outcome == Outcome::kAtEnd) return Finish();
  }
}

Result<ChangeReader::Outcome> Follower::ReadInterval() {
  // Behind a backlog no fresh heartbeat comes, and the time alone decides.
  const Instant deadline = MonotonicNow() + parts_.config.heartbeat_interval * 3 / 2;
  while (true) {
    TM_ASSIGN(const Outcome outcome, reader_.ReadTransaction());
    if (outcome != Outcome::kCommitted) return outcome;
    const auto number = parts_.heartbeat.NumberOf(reader_.heartbeat());
    // Commits from just before the start time was read may still follow, until one of these holds.
    past_start_ |= number || reader_.clock().wall_nanos > from_.start.wall_nanos;
    if ((number && *number == parts_.heartbeat.latest()) || MonotonicNow() >= deadline) {
      return outcome;
    }
  }
}

// The stream is delivered up to the new snapshot for all keys, scanned or not: a row that an
// earlier attempt sent may have been deleted since, and only the stream can say so.
Status Follower::ScanBehindStream() {
  const Config& config = parts_.config;
  const std::stop_token& stop = parts_.catalog.stop();
  TM_TRY(reader_.Announce({.save_now = true}));
  TM_TRY(parts_.heartbeat.BeatNow());  // Takes the clock past every earlier scan and frontier.

  std::unique_ptr<Scan> scan;
  Lsn snapshot_point;
  {
    TM_ASSIGN(Connection exporter,
              Connection::Open(config.source, Connection::Mode::kReplication, stop));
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
  TM_TRY(
      scan->Run({snapshot_point, scanned_at_}, parts_.catalog, parts_.out, *config.scan_progress));
  return reader_.Announce({.save_now = true});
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

Status Follower::Finish() {
  TM_TRY(watch_.Poll());
  if (const auto& obstacle = watch_.obstacle()) return *obstacle;
  if (!parts_.tables.LeavesToScan().empty()) return ScanPastEnd();
  const Timestamp end_time = parts_.config.options.end_time.value_or(Timestamp{});
  return reader_.Flush({.resolved = {{NodeSpan(), end_time.Prev()}}});
}

}  // namespace tidemark::pg
