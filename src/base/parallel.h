#pragma once

#include <absl/cleanup/cleanup.h>

#include <cstddef>
#include <functional>
#include <mutex>
#include <utility>

#include "base/error.h"

namespace tidemark {

// Calls `work` for each index below `count`, on up to `threads` threads, of which the caller's is
// one. It is for work that waits for a network. No call begins after one has failed, and the first
// failure is returned once the running calls have ended.
Status RunInParallel(size_t count, size_t threads, const std::function<Status(size_t index)>& work);

// Lets code that is written for one thread wait for a network many times at once. The threads take
// turns: one runs until it calls Await. So what they share needs no lock, but may change during
// Await. Outside Run, the object is for one thread.
class Turns {
 public:
  // As RunInParallel. If `work` calls Run again, the inner calls are made one after another.
  Status Run(size_t count, size_t threads, const std::function<Status(size_t index)>& work);

  // Calls `wait`, and lets the other threads run meanwhile. `wait` therefore needs a lock of its
  // own for anything that it shares with them.
  template <typename Wait>
  auto Await(const Wait& wait) {
    if (!is_shared_) return wait();
    mutex_.unlock();
    const absl::Cleanup resume = [this] { mutex_.lock(); };
    return wait();
  }

  // No other thread runs until the result is destroyed, even during Await.
  auto Keep() {
    return absl::Cleanup([this, was = std::exchange(is_shared_, false)] { is_shared_ = was; });
  }

 private:
  std::mutex mutex_;
  bool is_running_ = false;
  bool is_shared_ = false;
};

}  // namespace tidemark
