#pragma once

#include <memory>
#include <string>

#include "job/shard/shard.h"

namespace tidemark {

// Controls and observes a job's shards after the first, whether they run in this process or on
// other workers. For any number of threads.
class ShardGroup {
 public:
  virtual ~ShardGroup() = default;

  // The view's record is durable, and no older than any that an earlier call has returned.
  virtual Result<ShardView> ViewOf(uint32_t shard) = 0;

  // Starts the shards. After each Start, stop `stop` and then call Join. Shards on other workers
  // follow the job's saved record instead.
  virtual void Start(const ShardAssignment& assignment, const std::stop_token& stop) = 0;
  virtual void Join() = 0;
  // Waits until no shard writes to its record any more. The job must be saved as not running.
  virtual Status AwaitRest(const std::stop_token& stop) = 0;

  // Removes the shards' records. The shards must be at rest.
  virtual Status Remove() = 0;
};

// Returns a group that runs the shards in this process, with their records at `path`.1 and so on.
// With an empty `path`, no record is kept.
Result<std::unique_ptr<ShardGroup>> MakeLocalShards(const std::string& path,
                                                    SourceDatabase& database, Budgets& budgets);

// Extends `view`, which covers only a job's first shard, to all of its shards.
void AddShards(JobView& view, ShardGroup& group, SourceDatabase& database);

// Calls DropAtSource for each shard, even after one has failed, and returns the first error.
Status DropAtShards(SourceDatabase& database, const JobRecord& head, ShardGroup* group,
                    bool is_durable, bool is_leased, const std::stop_token& stop);

}  // namespace tidemark
