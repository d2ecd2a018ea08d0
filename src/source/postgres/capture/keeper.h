#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "log/log.h"
#include "source/postgres/capture/member.h"
#include "source/postgres/capture/replication.h"

namespace tidemark::pg {

// Decides what a capture's logs keep, and how far its slot is confirmed.
//
// The logs keep all that some feed has not checkpointed, and then history, which goes first when
// room is short. If there is still no room, the slot can stand in for the logs: what all feeds have
// read is dropped, and the slot stays at their lowest checkpoint. If a feed that is stopped or far
// behind prevents that too, it is moved away, or else the capture waits.
//
// One thread calls Run. The others may be called from any thread. The parts must outlive the
// keeper.
class Keeper {
 public:
  // Once the lowest checkpoint is this far behind, the slot is confirmed to what the log has
  // synced.
  static constexpr uint64_t kSlotLagMax = 64 * kMiB;
  // How much of --max-log the logs may fill before a feed is moved. The rest is then for the feeds
  // that stay.
  static constexpr double kShareBeforeMove = 0.95;

  struct Parts {
    std::string name;  // For the process's log.
    // Without this, the log ends with its process, so the slot waits for every checkpoint.
    bool is_lasting = false;
    Duration retention{};
    const changelog::Space& space;
    const Members& members;
    changelog::Log& changes;
    changelog::Log& values;
    Confirmation& confirmation;
    std::function<double()> share;  // See Space::Grow.
    // Moves members to a capture of their own. Empty if the capture cannot have several.
    std::function<Status(const Members::List& holders, const std::stop_token& stop)> move;
  };

  // The members' needs at one moment.
  struct Holds {
    std::optional<Lsn> lowest;  // Zero if some member's checkpoint is not known.
    int64_t job_id = 0;         // Of the member that has the lowest.
    bool are_reading = true;    // Each member with a checkpoint has readers that keep its place.
  };

  explicit Keeper(Parts parts) : parts_(std::move(parts)) {}

  // Runs until `stop`.
  void Run(const std::stop_token& stop);
  // Writes and confirms what it can, without the usual pauses.
  void Finish();
  // Call this when a checkpoint has moved, or a log has work.
  void Wake();
  // The keeper does nothing for as long as the result is held.
  std::unique_lock<std::mutex> Pause() { return std::unique_lock(round_mutex_); }

  Holds ReadHolds() const;
  // Why the capture waits for room, if it does.
  std::optional<Error> blockage() const;
  // The warning for a feed that holds `bytes` of the logs, if that is half of their limit or more.
  std::optional<Error> WarningFor(uint64_t bytes) const;
  // How much of the logs' files a reader needs that starts at `position`.
  uint64_t BytesFrom(Lsn position) const;

 private:
  // Returns when the next round is due, unless Wake comes first.
  Instant Round(const std::stop_token& stop);
  Status Store(changelog::Log& log, const Holds& holds, bool may_shed, bool is_thorough);
  void TrimHistory(changelog::Log& log, const Holds& holds);
  void Confirm(const Holds& holds, bool is_starved);
  void Relieve(const Error& cause, const std::stop_token& stop);
  Members::List FindHolders() const;
  void Warn(const Holds& holds);
  bool keeps_history() const { return parts_.is_lasting && parts_.retention > Duration(); }

  const Parts parts_;

  std::mutex round_mutex_;  // Guards the members down to the next mutex.
  Instant write_due_;
  Instant sync_due_;
  bool wants_sync_ = false;
  bool has_failed_sync_ = false;
  std::optional<Instant> blocked_since_;
  Instant blocked_at_;
  Instant move_due_;
  int warnings_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  std::optional<Error> blockage_;
};

}  // namespace tidemark::pg
