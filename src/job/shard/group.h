#pragma once

#include <memory>
#include <string>

#include "job/shard/shard.h"

namespace tidemark {

// A job's shards after the first, wherever they run. For any number of threads.
class ShardGroup {
 public:
  virtual ~ShardGroup() = default;

  // Its record is durable, and no older than any that this has given before.
  virtual Result<ShardView> ViewOf(uint32_t shard) = 0;

  // Each Start has its Join, which follows the stop. Other workers go by the job's saved record.
  virtual void Start(const ShardAssignment& assignment, const std::stop_token& stop) = 0;
  virtual void Join() = 0;
  // For a job that is saved as not running. Afterwards no shard writes to its record.
  virtual Status AwaitRest(const std::stop_token& stop) = 0;

  // Removes their records, which are at rest.
  virtual Status Remove() = 0;
};

// Runs them in this process, with their records at `path`.1 and so on. An empty one keeps none.
Result<std::unique_ptr<ShardGroup>> MakeLocalShards(const std::string& path,
                                                    SourceDatabase& database, Budgets& budgets);

// Makes `view`, which is of a job's first shard, one of them all.
void AddShards(JobView& view, ShardGroup& group, SourceDatabase& database);

// DropAtSource for each shard. One that fails does not keep it from the others.
Status DropAtShards(SourceDatabase& database, const JobRecord& head, ShardGroup* group,
                    bool is_durable, bool is_leased, const std::stop_token& stop);

}  // namespace tidemark
