#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

#include "cluster/claimed_state.h"
#include "job/job.h"

namespace tidemark::cluster {

// A unit that this worker has claimed: a job with its first shard, or one further shard. One thread
// opens it and looks at it.
class Unit {
 public:
  // It runs until `stop` stops, and saves until `held` does.
  Unit(WorkerContext& context, UnitId id, int64_t fencing_token, const std::stop_token& stop,
       const std::stop_token& held);
  ~Unit() { Stop(); }

  // Starts it from its record. After an error, it may be called again.
  Status Open();
  // Starts it as a new job.
  Status Create(JobSpec spec);
  void Stop() { stop_.Stop(); }

  int64_t fencing_token() const { return fencing_token_; }
  uint32_t resumes() const { return resumes_; }
  // Null for a further shard, and until it has been opened.
  const std::shared_ptr<Job>& job() const { return job_; }
  std::stop_token token() const { return stop_.token(); }
  bool is_running() const { return is_running_; }
  bool should_open_again() const { return failure_ && failure_->retry == Retry::kWithBackoff; }
  Activity activity() const;

  // Shards go by the saved record, so they must not be resumed while it is being altered.
  std::mutex& alteration_mutex() { return alteration_mutex_; }

 private:
  Status OpenJob(JobSpec spec, const std::optional<JobRecord>& saved);
  Status OpenShard();
  Status Launch(std::function<void()> work);

  WorkerContext& context_;
  const UnitId id_;
  const int64_t fencing_token_;
  uint32_t resumes_ = 0;  // The job's count when this shard began.
  ChildStop stop_;
  ClaimedState state_;
  std::shared_ptr<Job> job_;
  std::unique_ptr<Shard> shard_;
  std::optional<Error> failure_;  // Of the last Open.
  std::mutex alteration_mutex_;
  std::atomic<bool> is_running_ = false;
  std::jthread thread_;  // Last: it uses the others.
};

}  // namespace tidemark::cluster
