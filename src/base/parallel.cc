#include "base/parallel.h"

#include <algorithm>
#include <mutex>
#include <thread>
#include <vector>

#include "base/contained.h"
#include "base/log.h"

namespace tidemark {

Status RunInParallel(size_t count, size_t threads,
                     const std::function<Status(size_t index)>& work) {
  std::mutex mutex;
  size_t next = 0;
  Status outcome;
  const auto take_turns = [&, context = LogContext()] {
    SetLogContext(context);
    for (std::unique_lock lock(mutex); outcome && next < count;) {
      const size_t index = next++;
      lock.unlock();
      Status done = Contained([&] { return work(index); });
      lock.lock();
      if (outcome) outcome = std::move(done);
    }
  };
  std::vector<std::jthread> helpers;
  // A process that is out of threads does the work on fewer.
  (void)Contained([&] {
    while (helpers.size() + 1 < std::min(count, threads)) helpers.emplace_back(take_turns);
    return Status();
  });
  take_turns();
  helpers.clear();
  return outcome;
}

Status Turns::Run(size_t count, size_t threads, const std::function<Status(size_t index)>& work) {
  if (is_running_ || std::min(count, threads) <= 1) {
    for (size_t index = 0; index < count; ++index) TM_TRY(work(index));
    return {};
  }
  is_running_ = is_shared_ = true;
  const absl::Cleanup end = [this] { is_running_ = is_shared_ = false; };
  return RunInParallel(count, threads, [&](size_t index) {
    const std::lock_guard turn(mutex_);
    return work(index);
  });
}

}  // namespace tidemark
