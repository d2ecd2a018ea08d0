#pragma once

#include "cli/commands.h"
#include "job/attempts.h"

// Code shared by the commands that describe or run one feed.
namespace tidemark::cli {

// The feed that TARGET... and --with describe.
Result<CreateChangefeed> FeedFromFlags(const Arguments& arguments);

// Tells the user how a feed has ended, and returns the exit status for that.
ExitStatus Conclude(const JobEnd& end, const Options& options, bool durable);

// Runs one feed from PostgreSQL until it ends. Without `durable`, no state is kept.
ExitStatus RunInForeground(const Arguments& arguments, const CreateChangefeed& feed, bool durable,
                           const std::stop_token& stop);

Result<JobSpec> SpecOf(const CreateChangefeed& feed, const SourceTraits& source, bool durable);

}  // namespace tidemark::cli
