#pragma once

#include <cstdint>
#include <optional>

#include "base/timestamp.h"
#include "base/units.h"

namespace tidemark {

// Decides what the follower of a log does next, and when its feed may be resolved. The plan does no
// I/O and reads no clock: the follower carries out each step, notes the result, and asks again. For
// one thread.
//
// Some DDL leaves no trace in the log, so nothing is resolved unless the catalog has just been
// checked, all that the check has found is applied, and no table is held back.
class FollowPlan {
 public:
  enum class Step : uint8_t {
    // Compare the catalog with the feed's tables. If consumers could tell the difference, write a
    // heartbeat as the marker of the changes, and save the changes as pending.
    kCheckCatalog,
    kReadToMarker,  // Read the stream until the pending changes are applied, then save.
    // Start what the feed owes its tables: publishing them, and their scans. Both go on beside the
    // stream. This step directly follows a check that has found nothing new, so that a partition's
    // drop precedes the rows of one that has taken its keys.
    kStartScans,
    kResolve,     // Resolve everything up to `timestamp`.
    kReadStream,  // Read the stream until read_deadline, or until NoteCommit returns false.
  };

  struct Action {
    Step step = Step::kCheckCatalog;
    Timestamp timestamp;
  };

  // The feed as it stands between two steps.
  struct Facts {
    Instant now;
    Timestamp clock;  // The timestamp of the last transaction that was read.
    bool has_pending_changes = false;
    // A table owes a scan or is in trouble, so consumers' copies are no state of the database.
    bool is_held_back = false;
    Timestamp scanned_at;     // The stamp of the last row that an owed scan has sent.
    Duration catalog_rest{};  // How long to leave the server alone after a check.
  };

  // A transaction that kReadStream has read.
  struct Commit {
    Instant now;
    Timestamp clock;
    bool is_own_heartbeat = false;  // The transaction is a heartbeat of this attempt.
    // This attempt has written no later heartbeat but markers, so the stream has caught up.
    bool is_latest_heartbeat = false;
  };

  // `start` is the feed's start time, before which nothing may be resolved.
  FollowPlan(Timestamp start, Duration heartbeat_interval, Instant now)
      : start_(start),
        resolve_interval_max_(heartbeat_interval * 3 / 2),
        resolve_by_(now + resolve_interval_max_) {}

  Action Next(const Facts& facts);

  // Returns whether to read on.
  bool NoteCommit(const Commit& commit);

  Instant read_deadline() const { return is_resolve_due_ ? rested_ : next_check_; }

 private:
  Action Choose(const Facts& facts);
  Action BeginRound(const Facts& facts);
  Action EndRound(const Facts& facts);
  Action Read(const Facts& facts);

  const Timestamp start_;
  const Duration resolve_interval_max_;
  Step last_ = Step::kReadStream;

  bool is_settled_ = false;  // The tables are as the catalog has them, and none is held back.
  bool is_past_start_ = false;
  bool is_resolve_due_ = false;
  Instant resolve_by_;

  Instant rested_;
  Instant next_check_;
};

}  // namespace tidemark
