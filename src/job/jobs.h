#pragma once

#include <compare>
#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "job/view.h"

namespace tidemark {

// One shard of one job. Whoever has the first owns the job.
struct UnitId {
  int64_t job = 0;
  uint32_t shard = 0;

  auto operator<=>(const UnitId&) const = default;
  // "7/0"
  std::string ToString() const { return std::to_string(job) + "/" + std::to_string(shard); }
};

struct WorkerView {
  std::string id;
  std::string address;
  Timestamp started;
  std::vector<int64_t> jobs;  // Those that it owns, at rest or not.
  std::vector<UnitId> running;
};

// A server's jobs, wherever they are kept and run. For any number of threads.
class Jobs {
 public:
  static constexpr size_t kJobsMax = 1000;  // That have not ended.
  static constexpr Duration kEndedJobsKept = std::chrono::days(14);

  virtual ~Jobs() = default;

  // Reads the saved jobs.
  virtual Status Load() = 0;
  // Lets them go on.
  virtual Status Start() = 0;

  // Returns the id once the feed has started and will survive a crash.
  virtual Result<int64_t> Create(CreateChangefeed statement, const std::stop_token& stop) = 0;
  // As Job's.
  virtual Status Pause(int64_t id, const std::stop_token& stop) = 0;
  virtual Status Resume(int64_t id, const std::stop_token& stop) = 0;
  virtual Result<bool> Cancel(int64_t id, const std::stop_token& stop) = 0;
  // Returns the new description.
  virtual Result<std::string> Alter(int64_t id, const AlterChangefeed& alteration,
                                    const std::stop_token& stop) = 0;

  // By id.
  virtual Result<std::vector<JobView>> List() = 0;
  // The same, as far as this process knows without asking another.
  virtual Result<std::vector<JobView>> ListCached() { return List(); }
  virtual Result<JobView> View(int64_t id) = 0;
  virtual Result<std::vector<WorkerView>> Workers() = 0;
};

Error NoSuchJob(int64_t id);
Error HoldIsTaken(int64_t id, const SourceTraits& source, const std::string& hold);
// Refuses one more beside `unreleased` others.
Status CheckJobCount(size_t unreleased);

}  // namespace tidemark
