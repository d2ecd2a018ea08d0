#pragma once

#include "job/budgets.h"
#include "job/spec.h"
#include "source/database.h"

// Checks that find what stands in the way of a new feed. They change nothing.
namespace tidemark {

// Checks each shard, and that the shards' tables match. Fails if a shard cannot be asked.
Result<Findings> CheckSource(SourceDatabase& database, const Targets& targets,
                             const Options& options, const std::stop_token& stop);

// Runs CheckSource and then CheckMessages.
Findings CheckFeed(const JobSpec& spec, SourceDatabase& database, Budgets& budgets,
                   const std::stop_token& stop);

// Checks the rules, the format with its schema registry, and the sinks. `findings` has the results
// of CheckSource, and gets any further problems, and what would leave of each table.
void CheckMessages(const JobSpec& spec, SourceDatabase& database, Budgets& budgets,
                   Findings& findings, const std::stop_token& stop);

}  // namespace tidemark
