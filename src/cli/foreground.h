#pragma once

#include "cli/commands.h"
#include "job/attempts.h"

// What the commands that describe or run one feed share.
namespace tidemark::cli {

// The feed that TARGET... and --with describe.
Result<CreateChangefeed> FeedFromFlags(const Arguments& arguments);

// Says how a feed has ended.
ExitStatus Conclude(const JobEnd& end, const Options& options, bool durable);

// Runs one feed from PostgreSQL until it ends. Without `durable` it keeps no state.
ExitStatus RunInForeground(const Arguments& arguments, const CreateChangefeed& feed, bool durable,
                           const std::stop_token& stop);

Result<JobSpec> SpecOf(const CreateChangefeed& feed, const SourceTraits& source, bool durable);

}  // namespace tidemark::cli
