#pragma once

#include <functional>

#include "job/shard/group.h"

namespace tidemark {

using Specify = std::function<Result<JobSpec>(CreateChangefeed statement)>;

// Checks `alteration` against the sink and the source, and saves all of it or none. The feed
// exists, and is not running. Returns what it is from now on. `group` is null without shards.
Result<JobSpec> ApplyAlteration(const AlterChangefeed& alteration, const JobSpec& current,
                                const Specify& specify, JobContext& context, ShardGroup* group,
                                const std::stop_token& stop);

}  // namespace tidemark
