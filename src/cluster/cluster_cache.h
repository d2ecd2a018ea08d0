#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cluster/cluster_state.h"
#include "cluster/replica.h"
#include "cluster/value_codec.h"
#include "job/alter.h"

namespace tidemark::cluster {

// What the replica says, parsed once for each change. For any number of threads.
class ClusterCache {
 public:
  ClusterCache(const Replica& replica, const ValueCodec& codec, Specify specify)
      : replica_(replica), codec_(codec), specify_(std::move(specify)) {}

  std::shared_ptr<const ClusterState> state();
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
  const ValueCodec& codec_;
  const Specify specify_;
  std::mutex mutex_;
  uint64_t version_ = 0;
  std::shared_ptr<const ClusterState> cluster_ = std::make_shared<ClusterState>();
  std::map<UnitId, Parsed<Result<std::shared_ptr<const JobRecord>>>> records_;
  std::map<std::string, Parsed<Report>> reports_;
  std::map<int64_t, std::pair<std::string, std::shared_ptr<const JobSpec>>>
      specs_;  // With the statement.
};

}  // namespace tidemark::cluster
