#pragma once

#include <mutex>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/timestamp.h"

namespace tidemark {

struct Trouble {
  Error error;
  Timestamp at;
  bool is_current = true;  // The feed has made no progress since.
  Timestamp since;         // When the errors began that have come with no progress between them.
};

// Remembers the last error of a job or a shard, for display. For any number of threads.
class LastTrouble {
 public:
  void Note(const Error& error) {
    const std::lock_guard lock(mutex_);
    const Timestamp now = Timestamp::Now();
    last_ = {error, now, true, last_ && last_->is_current ? last_->since : now};
  }

  // Notes that the feed has made progress. Returns whether it was in trouble until now.
  bool Recover() {
    const std::lock_guard lock(mutex_);
    return last_ && std::exchange(last_->is_current, false);
  }

  std::optional<Trouble> last() const {
    const std::lock_guard lock(mutex_);
    return last_;
  }

 private:
  mutable std::mutex mutex_;
  std::optional<Trouble> last_;
};

}  // namespace tidemark
