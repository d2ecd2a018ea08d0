#pragma once

#include <functional>
#include <optional>

#include "cluster/worker_context.h"
#include "job/state_store.h"
#include "sink/checkpoint_splitter.h"

namespace tidemark::cluster {

// Keeps the record of a unit that this worker has claimed, in etcd. Each write compares the claim's
// fencing token. A write that finds the claim lost, or whose outcome stays unknown, calls
// `on_fenced` and returns Stopped. For any number of threads.
class ClaimedState final : public StateStore {
 public:
  // `held` stops when the lease is lost. The replica must already have the claim.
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
  // Removes the records of the job's further shards. Only the job's first unit calls this.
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

// Returns the group of a job's further shards, which run on the workers where they are placed. If
// `state` is null, the group is only for viewing.
std::unique_ptr<ShardGroup> MakeRemoteShards(WorkerContext& context, int64_t job,
                                             ClaimedState* state);

}  // namespace tidemark::cluster
