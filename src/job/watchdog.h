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

// Enforces the jobs' limits on retained history: once a second, it measures what `jobs()` hold at
// their source and calls Job::EnforceLimits. It has a thread and a connection of its own, since the
// jobs that matter most are paused, failed or stuck. A job outside a server has the id zero.
class Watchdog {
 public:
  Watchdog(SourceDatabase& database, std::function<JobsById()> jobs);

  // Starts the next round at once. Call it when the jobs have changed.
  void Wake();

 private:
  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  std::jthread thread_;  // Last, since the thread uses the other members.
};

// Runs a job that no server keeps, on this thread. A watchdog measures its history if the job has
// limits, if `is_observed`, or while a durable job is in trouble.
JobEnd RunAlone(const std::shared_ptr<Job>& job, SourceDatabase& database,
                const std::function<Status()>& on_created, const std::stop_token& stop,
                bool is_observed = false);

// Names a job in the log. Empty for a job outside a server.
inline std::string JobName(int64_t id) { return id == 0 ? "" : "job " + std::to_string(id); }

}  // namespace tidemark
