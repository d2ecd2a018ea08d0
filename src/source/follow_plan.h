#pragma once

#include <cstdint>

#include "base/timestamp.h"
#include "base/units.h"

namespace tidemark {

// Decides what the follower of a log does next, and when its feed may be resolved. The plan does no
// I/O and reads no clock: the follower carries out each step, notes the result, and asks again. For
// one thread.
//
// Some DDL leaves no trace among the changes, so the log also has looks at the catalog. Nothing is
// resolved unless the follower has just read a look, all that it shows is applied, and no table is
// held back.
class FollowPlan {
 public:
  enum class Step : uint8_t {
    // Compare the look with the feed's tables. If consumers could tell the difference, save the
    // changes as pending until the look's marker.
    kCheckCatalog,
    kReadToMarker,  // Read the log until the pending changes are applied, then save.
    // Start what the feed owes its tables: publishing them, and their scans. Both go on beside the
    // stream. This step directly follows a check that has found nothing new, so that a partition's
    // drop precedes the rows of one that has taken its keys.
    kStartScans,
    kResolve,     // Resolve everything up to `timestamp`.
    kReadToLook,  // Read the log up to the next look.
  };
  struct Action {
    Step step = Step::kCheckCatalog;
    Timestamp timestamp;
  };

  // The feed as it stands between two steps.
  struct Facts {
    Instant now;
    Timestamp clock;  // The timestamp of the last transaction that was read.
    // A look has been read that began after that transaction, and it has not been checked.
    bool has_look = false;
    bool has_pending_changes = false;
    // A table owes a scan or is in trouble, so consumers' copies are no state of the database.
    bool is_held_back = false;
    Timestamp scanned_at;  // The stamp of the last row that an owed scan has sent.
    // The follower has read a heartbeat that was written after the feed's start.
    bool has_heartbeat = false;
  };

  // `start` is the feed's start time, before which nothing may be resolved.
  FollowPlan(Timestamp start, Duration heartbeat_interval)
      : start_(start), resolve_interval_min_(heartbeat_interval / 4) {}

  Action Next(const Facts& facts);

 private:
  Action Choose(const Facts& facts);
  Action EndRound(const Facts& facts);

  const Timestamp start_;
  // Other feeds may have the log get looks far more often than this one needs them.
  const Duration resolve_interval_min_;

  Step last_ = Step::kReadToLook;
  Timestamp resolved_;  // Zero after a round that had to hold back.
  Instant resolved_at_;
};

}  // namespace tidemark
