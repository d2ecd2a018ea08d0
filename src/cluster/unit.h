#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

#include "cluster/claimed_state.h"
#include "job/job.h"

namespace tidemark::cluster {

// Runs a unit that this worker has claimed: a job with its first shard, or one further shard. The
// unit has a thread of its own, which the destructor stops and joins. Only one thread may open the
// unit and read its activity.
class Unit {
 public:
  // The unit runs until `stop` stops, and can save its record until `held` does.
  Unit(WorkerContext& context, UnitId id, int64_t fencing_token, const std::stop_token& stop,
       const std::stop_token& held);
  ~Unit() { Stop(); }

  // Starts the unit from its saved record. May be called again after an error.
  Status Open();
  // Starts the unit as a new job.
  Status Create(JobSpec spec);
  void Stop() { stop_.Stop(); }

  int64_t fencing_token() const { return fencing_token_; }
  uint32_t resumes() const { return resumes_; }
  // Null for a further shard, and until the unit has been opened.
  const std::shared_ptr<Job>& job() const { return job_; }
  std::stop_token token() const { return stop_.token(); }
  bool is_running() const { return is_running_; }
  bool should_open_again() const { return failure_ && failure_->retry == Retry::kWithBackoff; }
  Activity activity() const;

  // Held during ALTER and RESUME. Shards go by the saved record, so they must not be resumed while
  // that record is being altered.
  std::mutex& alteration_mutex() { return alteration_mutex_; }

 private:
  Status OpenJob(JobSpec spec, const std::optional<JobRecord>& saved);
  Status OpenShard();
  Status Launch(std::function<void()> work);

  WorkerContext& context_;
  const UnitId id_;
  const int64_t fencing_token_;
  uint32_t resumes_ = 0;  // JobRecord::resumes when this shard was opened.
  ChildStop stop_;
  ClaimedState state_;
  std::shared_ptr<Job> job_;
  std::unique_ptr<Shard> shard_;
  std::optional<Error> failure_;  // The error of the last Open, if it failed.
  std::mutex alteration_mutex_;
  std::atomic<bool> is_running_ = false;
  std::jthread thread_;  // Last, since the thread uses the other members.
};

}  // namespace tidemark::cluster
