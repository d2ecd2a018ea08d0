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

// Gives out the store's timestamps, and knows which can be read: those from the GC threshold up to
// the high-water mark. The engine must outlive the timeline. For any number of threads.
class Timeline {
 public:
  // Keeps a timestamp readable: while a hold exists, the GC threshold stays at or below the hold's
  // timestamp. The timeline must outlive the hold.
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

  // Returns the high-water mark. Every commit at or below the mark is durable and can be read, and
  // no later commit will get such a timestamp.
  Timestamp HighWater();
  // A current timestamp that no commit has, or will get.
  Result<Timestamp> UnusedTimestamp();
  Hold HoldNow();
  // Refuses a time that is still to come, or whose history is gone.
  Result<Hold> HoldAt(Timestamp timestamp, const std::stop_token& stop);

  // Gives out timestamps, and keeps the high-water mark below them until EndCommits. For one caller
  // at a time.
  Result<std::vector<Timestamp>> BeginCommits(size_t count);
  void EndCommits();
  // Call this instead of EndCommits if the commits may or may not be on disk. They stay in flight
  // for good, and every call that would have to wait for them returns `failure`.
  void AbandonCommits(Error failure);

  // Sets a named hold that outlasts the process. The caller must hold `timestamp`, or `name` must
  // already protect an older one. Only a new name is synced, and a moved timestamp is written once
  // a minute: after a restart, an old timestamp merely keeps more history.
  Status Protect(const std::string& name, Timestamp timestamp);
  Status Unprotect(const std::string& name);
  std::vector<std::string> Protections();

  // Raises the GC threshold, durably, as far as `retention` and the holds allow, unless it would
  // move less than `step`. Returns the new threshold if it has moved.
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
