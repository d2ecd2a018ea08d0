#pragma once

#include "job/shard/group.h"

namespace tidemark {

// Does what RunAttempts does, for a feed with shards. Admits new shards, runs the first and starts
// the others, and sends the resolved messages. A shard that fails for good ends them all.
JobEnd RunShards(const JobSpec& spec, JobContext& context, ShardGroup& group,
                 const std::function<Status()>& on_created, const std::stop_token& stop);

}  // namespace tidemark
