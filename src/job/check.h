#pragma once

#include "job/budgets.h"
#include "job/spec.h"
#include "source/database.h"

// What stands in the way of a new feed. These change nothing.
namespace tidemark {

// At each shard, and between them. It fails if one cannot be asked.
Result<Findings> CheckSource(SourceDatabase& database, const Targets& targets,
                             const Options& options, const std::stop_token& stop);

// Also at its sinks and its schema registry.
Findings CheckFeed(const JobSpec& spec, SourceDatabase& database, Budgets& budgets,
                   const std::stop_token& stop);

// The part of that which follows CheckSource: the query, the format and the sinks.
void CheckMessages(const JobSpec& spec, SourceDatabase& database, Budgets& budgets,
                   Findings& findings, const std::stop_token& stop);

}  // namespace tidemark
