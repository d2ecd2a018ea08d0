#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "job/job.h"

namespace tidemark {

using JobsById = std::map<int64_t, std::shared_ptr<Job>>;

// Once a second, looks at what `jobs()` hold at their source, and tends each. It has a thread and a
// connection of its own, since the jobs that matter most are paused, failed or stuck. The id zero
// is for a job that has none.
class Watchdog {
 public:
  Watchdog(SourceDatabase& database, std::function<JobsById()> jobs);

  // The jobs have changed.
  void Wake();

 private:
  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  std::jthread thread_;  // Last: it uses the others.
};

// Runs a job that is not served on this thread, under a watchdog while it has limits or trouble, or
// `is_observed`.
JobEnd RunAlone(const std::shared_ptr<Job>& job, SourceDatabase& database,
                const std::function<Status()>& on_created, const std::stop_token& stop,
                bool is_observed = false);

// For the log.
inline std::string JobName(int64_t id) { return id == 0 ? "" : "job " + std::to_string(id); }

}  // namespace tidemark
