#pragma once

#include <vector>

#include "feed/meter.h"
#include "web/history.h"
#include "web/json.h"

// The API's answers about jobs.
namespace tidemark::web {

Json ListJson(const std::vector<JobView>& jobs, const History& history);
// Describes one job, with its history, its spans, its dead letters and its sample of messages.
Json JobJson(const JobView& job, const History& history, const Meters& meters);
// Gives the state, the rate and the scan of each of the job's tables.
Json JobTablesJson(const JobView& job, const Meters& meters);

// The name by which a statement can mean the table.
std::string TargetOf(const std::string& schema, const std::string& table);

}  // namespace tidemark::web
