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

// Says what keeps the last of `shards` from joining the others: it is one of them again, or its
// tables differ from the first one's.
std::vector<Error> FindMismatches(const std::vector<DescribedShard>& shards,
                                  const Options& options);

// Checks the database's shards that the job lacks, and saves that they are its own.
Status AdmitShards(const JobSpec& spec, JobContext& context, ShardGroup& group,
                   const std::stop_token& stop);

}  // namespace tidemark
