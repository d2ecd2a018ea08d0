#pragma once

#include <functional>

#include "job/shard/group.h"

namespace tidemark {

// Checks a statement, and makes a job's spec from it.
using Specify = std::function<Result<JobSpec>(CreateChangefeed statement)>;

// Returns the id of the table that `name` means. A name without a schema means the only table of
// that name, or else the one in the schema public.
Result<uint32_t> FindWatched(const TableName& name, const std::vector<FeedTable>& tables);

// Checks the alteration against the sink and the source, and saves all of it or none. The feed must
// exist and must not be running. Returns the feed's new spec. `group` may be null if the feed has
// no shards.
Result<JobSpec> ApplyAlteration(const AlterChangefeed& written, const JobSpec& current,
                                const Specify& specify, JobContext& context, ShardGroup* group,
                                const std::stop_token& stop);

}  // namespace tidemark
