#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cluster/census.h"
#include "cluster/replica.h"
#include "cluster/seal.h"
#include "job/alter.h"

namespace tidemark::cluster {

// What the replica says, parsed once for each change. For any number of threads.
class Directory {
 public:
  Directory(const Replica& replica, const Seal& seal, Specify specify)
      : replica_(replica), seal_(seal), specify_(std::move(specify)) {}

  std::shared_ptr<const Census> census();
  // Null if it has none.
  Result<std::shared_ptr<const JobRecord>> RecordOf(UnitId unit);
  // Of a job's first record.
  Result<std::shared_ptr<const JobSpec>> SpecOf(int64_t job, const JobRecord& head);
  // With what its worker has last reported, and without a label.
  Result<ShardView> ViewOf(UnitId unit);

 private:
  template <typename Value>
  struct Parsed {
    int64_t revision = 0;
    Value value;
  };

  // These need the lock.
  void Refresh();
  const Report& ReportOf(const std::string& worker);

  const Replica& replica_;
  const Seal& seal_;
  const Specify specify_;
  std::mutex mutex_;
  uint64_t version_ = 0;
  std::shared_ptr<const Census> census_ = std::make_shared<Census>();
  std::map<UnitId, Parsed<Result<std::shared_ptr<const JobRecord>>>> records_;
  std::map<std::string, Parsed<Report>> reports_;
  std::map<int64_t, std::pair<std::string, std::shared_ptr<const JobSpec>>>
      specs_;  // With the statement.
};

}  // namespace tidemark::cluster
