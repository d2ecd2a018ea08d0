#pragma once

#include <stop_token>

#include "job/attempts.h"
#include "job/shard/group.h"
#include "spec/statement.h"

namespace tidemark {

// Checks a RESCAN at the source, and saves its requests in the job's record, where the source of
// each shard finds them. The feed may be running. `group` may be null if the feed has no shards.
Status RequestRescan(const AlterChangefeed& alteration, const JobSpec& spec, JobContext& context,
                     ShardGroup* group, const std::stop_token& stop);

// Whether the record has a request that the first shard has not taken up.
bool HasWaitingRescan(const JobRecord& record);

}  // namespace tidemark
