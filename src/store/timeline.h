#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "store/clock.h"
#include "store/engine.h"

namespace tidemark::store {

// Knows which timestamps can be read: those from the GC threshold up to the high-water mark. For
// any number of threads.
class Timeline {
 public:
  // Keeps the GC threshold at or below its timestamp, for as long as it exists.
  class Hold {
   public:
    Hold(Hold&& other) noexcept
        : timeline_(std::exchange(other.timeline_, nullptr)), place_(other.place_) {}
    ~Hold();

    Timestamp timestamp() const { return *place_; }

   private:
    friend class Timeline;
    Hold(Timeline& timeline, Timestamp timestamp)
        : timeline_(&timeline), place_(timeline.holds_.insert(timestamp)) {}

    Timeline* timeline_;
    std::multiset<Timestamp>::iterator place_;
  };

  static Result<std::unique_ptr<Timeline>> Open(Engine& engine, std::function<Timestamp()> wall,
                                                Timestamp read_through);
  ~Timeline();

  // Every commit at or below it is durable and can be read, and no other will come there.
  Timestamp HighWater();
  // A timestamp of now that no commit has, or will get.
  Result<Timestamp> Unused();
  Hold HoldNow();
  // Refuses a time that is still to come, or whose history is gone.
  Result<Hold> HoldAt(Timestamp timestamp, const std::stop_token& stop);

  // Gives out timestamps, and keeps the high-water mark below them until EndCommits. For one caller
  // at a time.
  Result<std::vector<Timestamp>> BeginCommits(size_t count);
  void EndCommits();
  // In its place, for commits that may or may not be on disk. They stay in flight for good, and
  // `failure` is the answer to all that would have to wait for them.
  void AbandonCommits(Error failure);

  // A named hold that outlasts the process. The caller holds `timestamp`, or the name protects an
  // older one. Only a new name is synced, and a move is written once a minute: after a restart, an
  // old timestamp merely keeps more.
  Status Protect(const std::string& name, Timestamp timestamp);
  Status Unprotect(const std::string& name);
  std::vector<std::string> Protections();

  // Moves the threshold, durably, as far as `retention` and the holds allow, unless that is less
  // than `step`. Returns it if it has moved.
  Result<std::optional<Timestamp>> RaiseThreshold(Duration retention, Duration step);

 private:
  Timeline(Engine& engine, std::function<Timestamp()> wall, Timestamp ceiling);
  Timestamp HighWaterLocked();

  Engine& engine_;
  const std::function<Timestamp()> wall_;
  std::mutex mutex_;
  std::condition_variable_any commits_ended_;
  Clock clock_;
  std::optional<Timestamp> oldest_in_flight_;
  std::optional<Error> failure_;
  Timestamp threshold_;
  std::multiset<Timestamp> holds_;
  std::map<std::string, Timestamp> protections_;
};

}  // namespace tidemark::store
