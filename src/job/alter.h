#pragma once

#include <functional>

#include "job/crew.h"

namespace tidemark {

using Specify = std::function<Result<JobSpec>(CreateChangefeed statement)>;

// Checks `alteration` against the sink and the source, and saves all of it or none. The feed
// exists, and is not running. Returns what it is from now on. `crew` is null without shards.
Result<JobSpec> ApplyAlteration(const AlterChangefeed& alteration, const JobSpec& current,
                                const Specify& specify, JobParts& parts, Crew* crew,
                                const std::stop_token& stop);

}  // namespace tidemark
