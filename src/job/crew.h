#pragma once

#include <memory>
#include <string>

#include "job/shard.h"

namespace tidemark {

// A job's shards after the first, wherever they run. For any number of threads.
class Crew {
 public:
  virtual ~Crew() = default;

  // Its record is durable, and no older than any that this has given before.
  virtual Result<ShardView> Look(uint32_t shard) = 0;

  // Each Start has its Join, which follows the stop. Other workers go by the job's saved record.
  virtual void Start(const Orders& orders, const std::stop_token& stop) = 0;
  virtual void Join() = 0;
  // For a job that is saved as not running. Afterwards no shard writes to its record.
  virtual Status AwaitRest(const std::stop_token& stop) = 0;

  // Removes their records, which are at rest.
  virtual Status Remove() = 0;
};

// Runs them in this process, with their records at `path`.1 and so on. An empty one keeps none.
Result<std::unique_ptr<Crew>> MakeLocalCrew(const std::string& path, Origin& origin,
                                            Budgets& budgets);

// Makes `view`, which is of a job's first shard, one of them all.
void AddShards(JobView& view, Crew& crew, Origin& origin);

// DropAtSource for each shard. One that fails does not keep it from the others.
Status DropAtShards(Origin& origin, const JobRecord& head, Crew* crew, bool is_durable,
                    bool is_leased, const std::stop_token& stop);

}  // namespace tidemark
