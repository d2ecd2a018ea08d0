#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cluster/cluster_state.h"
#include "cluster/replica.h"
#include "cluster/value_codec.h"
#include "job/alter.h"

namespace tidemark::cluster {

// Parses the replica's values, and keeps each result until its keys change. For any number of
// threads. The replica and the codec must outlive the cache.
class ClusterCache {
 public:
  ClusterCache(const Replica& replica, const ValueCodec& codec, Specify specify)
      : replica_(replica), codec_(codec), specify_(std::move(specify)) {}

  std::shared_ptr<const ClusterState> state();
  // Returns null if the unit has no record.
  Result<std::shared_ptr<const JobRecord>> RecordOf(UnitId unit);
  // Returns the spec of the statement in `head`, the job's first record.
  Result<std::shared_ptr<const JobSpec>> SpecOf(int64_t job, const JobRecord& head);
  // Returns the unit's record with the activity that its worker last reported. Sets no label.
  Result<ShardView> ViewOf(UnitId unit);

 private:
  template <typename Value>
  struct Parsed {
    int64_t revision = 0;
    Value value;
  };

  // The caller of these two holds `mutex_`.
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
  // By job: a statement's text, and the spec that was made from it.
  std::map<int64_t, std::pair<std::string, std::shared_ptr<const JobSpec>>> specs_;
};

}  // namespace tidemark::cluster
