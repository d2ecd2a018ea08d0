#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>

#include "base/contained.h"
#include "base/error.h"
#include "base/log.h"

namespace tidemark {

// Runs one piece of work at a time on a thread of its own, for an owner that must not wait for it.
// The destructor stops the work and joins the thread. For one thread.
template <typename Value>
class Background {
 public:
  using Work = std::function<Result<Value>(const std::stop_token& stop)>;

  // True from Start until Take or Await has returned the result.
  bool is_busy() const { return thread_.joinable(); }

  // `on_done` is called on the work's thread, once Take would return the result.
  void Start(Work work, std::function<void()> on_done = {}) {
    TM_CHECK(!is_busy());
    thread_ = std::jthread([this, work = std::move(work), on_done = std::move(on_done),
                            context = LogContext()](const std::stop_token& stop) {
      SetLogContext(context);
      result_ = Contained([&] { return work(stop); });
      is_done_ = true;
      if (on_done) on_done();
    });
  }

  // Returns nothing unless the work has ended.
  std::optional<Result<Value>> Take() {
    if (!is_done_) return std::nullopt;
    thread_.join();
    is_done_ = false;
    return std::exchange(result_, std::nullopt);
  }

  // Waits for the work, which `stop` stops.
  Result<Value> Await(const std::stop_token& stop) {
    {
      const std::stop_callback pass_on(
          stop, [source = thread_.get_stop_source()]() mutable { source.request_stop(); });
      thread_.join();
    }
    is_done_ = false;
    return *std::exchange(result_, std::nullopt);
  }

 private:
  std::optional<Result<Value>> result_;
  std::atomic<bool> is_done_ = false;
  std::jthread thread_;  // Last, since the thread uses the other members.
};

}  // namespace tidemark
