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
// checked, all that the check has found is applied, and no table owes a scan.
class FollowPlan {
 public:
  enum class Step : uint8_t {
    // Compare the catalog with the feed's tables. If consumers could tell the difference, write a
    // heartbeat as the marker of the changes, and save the changes as pending.
    kCheckCatalog,
    kReadToMarker,  // Read the stream until the pending changes are applied, then save.
    kPublish,       // Make the log carry the feed's tables. Then call NotePublished.
    // Take a snapshot for the leaves that owe a scan, unless that would wait for long. Then call
    // NoteSnapshot.
    kOpenSnapshot,
    // Deliver the stream up to the snapshot for all keys, scanned or not: a row that an earlier
    // attempt sent may have been deleted since, and only the stream can say so. Then save.
    kReadToSnapshot,
    kScan,        // Send the snapshot's rows at `timestamp`, save, and call NoteScanned.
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
    bool owes_scan = false;
    bool can_scan = false;       // Some leaf that owes a scan is ready for it.
    bool has_gone_leaf = false;  // See TableLife::kGone.
    Duration catalog_rest{};     // How long to leave the server alone after a check.
  };

  // A transaction that kReadStream has read.
  struct Commit {
    Instant now;
    Timestamp clock;
    bool is_own_heartbeat = false;  // The transaction is a heartbeat of this attempt.
    // This attempt has written no later heartbeat, so the stream has caught up.
    bool is_latest_heartbeat = false;
  };

  // `start` is the feed's start time, before which nothing may be resolved.
  FollowPlan(Timestamp start, Duration heartbeat_interval, Instant now)
      : start_(start),
        resolve_interval_max_(heartbeat_interval * 3 / 2),
        resolve_by_(now + resolve_interval_max_) {}

  Action Next(const Facts& facts);

  void NotePublished();
  // `waited` is how long the failed try has waited for a table's lock.
  void NotePublishFailed(Instant now, Duration waited);
  void NoteSnapshot(bool is_open) { has_snapshot_ = is_open; }
  void NoteScanned(bool has_finished_leaf) { has_moved_ |= has_finished_leaf; }
  // Returns whether to read on.
  bool NoteCommit(const Commit& commit);

  Instant read_deadline() const { return is_resolve_due_ ? rested_ : next_check_; }
  // Whether the log carries the feed's tables and no others.
  bool is_published() const { return is_published_; }

 private:
  Action Choose(const Facts& facts);
  Action BeginRound(const Facts& facts);
  Action AfterCheck(const Facts& facts);
  Action AfterPublish(const Facts& facts);
  Action EndRound(const Facts& facts);
  Action Read(const Facts& facts);

  const Timestamp start_;
  const Duration resolve_interval_max_;
  Step last_ = Step::kReadStream;

  // A round begins with a check of the catalog, or with the changes that are pending.
  bool has_moved_ = false;   // The round has changed the tables, so another follows at once.
  bool is_settled_ = false;  // The tables are as the catalog has them, and owe no scan.
  bool has_snapshot_ = false;

  bool is_past_start_ = false;
  bool is_resolve_due_ = false;
  Instant resolve_by_;
  Timestamp scanned_at_;
  Instant rested_;
  Instant next_check_;

  bool is_published_ = false;
  Instant publish_due_;
  Duration publish_wait_{};
};

}  // namespace tidemark
