#pragma once

#include <compare>
#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "job/connections.h"
#include "job/view.h"

namespace tidemark {

// Names one shard of one job. The worker that has shard 0 owns the job.
struct UnitId {
  int64_t job = 0;
  uint32_t shard = 0;

  auto operator<=>(const UnitId&) const = default;
  // For example "7/0", for shard 0 of job 7.
  std::string ToString() const { return std::to_string(job) + "/" + std::to_string(shard); }
};

struct WorkerView {
  std::string id;
  std::string address;
  Timestamp started;
  std::vector<int64_t> jobs;  // The jobs that the worker owns, running or not.
  std::vector<UnitId> running;
};

// Creates, controls and lists a server's jobs, whether they run in this process or in a cluster.
// For any number of threads.
class Jobs {
 public:
  static constexpr size_t kJobsMax = 1000;  // Counts the jobs that are not yet released.
  static constexpr Duration kEndedJobsKept = std::chrono::days(14);

  virtual ~Jobs() = default;

  // The store of external connections is ready once Load has begun, and outlives the jobs.
  virtual ConnectionStore& connections() = 0;

  // Reads the saved jobs.
  virtual Status Load() = 0;
  // Starts the jobs that Load has read.
  virtual Status Start() = 0;

  // Returns the id once the feed has started and will survive a crash.
  virtual Result<int64_t> Create(CreateChangefeed statement, const std::stop_token& stop) = 0;
  // Pause, Resume and Cancel behave as Job's methods of those names do.
  virtual Status Pause(int64_t id, const std::stop_token& stop) = 0;
  virtual Status Resume(int64_t id, const std::stop_token& stop) = 0;
  virtual Result<bool> Cancel(int64_t id, const std::stop_token& stop) = 0;
  // Returns the job's new description.
  virtual Result<std::string> Alter(int64_t id, const AlterChangefeed& alteration,
                                    const std::stop_token& stop) = 0;

  // Returns all jobs, in the order of their ids.
  virtual Result<std::vector<JobView>> List() = 0;
  // Like List, but from what this process already knows, without asking another.
  virtual Result<std::vector<JobView>> ListCached() { return List(); }
  virtual Result<JobView> View(int64_t id) = 0;
  virtual Result<std::vector<WorkerView>> Workers() = 0;

  // Like Alter, but pauses a running job for the change, and resumes it even if the change fails.
  Status AlterRunning(int64_t id, const AlterChangefeed& alteration, const std::stop_token& stop);
  // Returns the id of the job with this name. If all such jobs have ended, returns the newest.
  Result<int64_t> FindNamed(std::string_view name);
  // Refuses a name that a job other than `id` has. Create and Alter check that by themselves.
  Status CheckNameIsFree(std::string_view name, int64_t id = 0);
};

Error NoSuchJob(int64_t id);
Error NameIsTaken(int64_t id, std::string_view name);
Error HoldIsTaken(int64_t id, const SourceTraits& source, const std::string& hold);
// Refuses a new job if `unreleased` jobs already fill the limit.
Status CheckJobCount(size_t unreleased);

}  // namespace tidemark
