#pragma once

#include <functional>
#include <optional>

#include "cluster/worker_context.h"
#include "job/state_store.h"
#include "sink/checkpoint_splitter.h"

namespace tidemark::cluster {

// A unit's record in etcd. Each write compares the epoch of this worker's claim.
class ClaimedState final : public StateStore {
 public:
  // `held` stops with the lease. The replica has the claim.
  ClaimedState(WorkerContext& context, UnitId unit, int64_t fencing_token, std::stop_token held,
               std::function<void()> on_fenced)
      : context_(context),
        unit_(unit),
        fencing_token_(fencing_token),
        held_(std::move(held)),
        on_fenced_(std::move(on_fenced)) {}

  Result<std::optional<JobRecord>> Load() override;
  Status Save(const JobRecord& record) override;
  Status Remove() override;
  // For a job's first unit.
  Status RemoveShards();

 private:
  Status Write(const std::vector<Change>& changes);

  WorkerContext& context_;
  const UnitId unit_;
  const int64_t fencing_token_;
  const std::stop_token held_;
  const std::function<void()> on_fenced_;
  std::mutex mutex_;
  // What etcd is known to hold.
  int64_t revision_ = 0;
  CheckpointSplitter splitter_;
  std::optional<Summary> summary_;
};

// A job's other shards, which run where they are placed. Without `state` it is only to be looked
// at.
std::unique_ptr<ShardGroup> MakeRemoteShards(WorkerContext& context, int64_t job,
                                             ClaimedState* state);

}  // namespace tidemark::cluster
