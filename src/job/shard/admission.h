#pragma once

#include <string>
#include <vector>

#include "job/shard/group.h"

// How shards come to be part of a feed.
namespace tidemark {

struct DescribedShard {
  std::string label;
  SourceSchema schema;
};

// Returns what keeps the last of `shards` from joining the others: it is the same database as one
// of them, or its tables differ from the first shard's.
std::vector<Error> FindMismatches(const std::vector<DescribedShard>& shards,
                                  const Options& options);

// Checks the database's shards that the job does not have yet, and adds them to its saved record.
Status AdmitShards(const JobSpec& spec, JobContext& context, ShardGroup& group,
                   const std::stop_token& stop);

}  // namespace tidemark
