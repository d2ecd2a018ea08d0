#pragma once

#include <string>
#include <vector>

#include "feed/meter.h"
#include "web/history.h"

// The bodies of the API's answers.
namespace tidemark::web {

std::string ListJson(const std::vector<JobView>& jobs, const History& history);
// Describes one job, with its history, its spans and its sample of messages.
std::string JobJson(const JobView& job, const History& history, const Meters& meters);
std::string FindingsJson(const Findings& findings);

// Returns the member "statement" of a request's body.
Result<std::string> StatementIn(const std::string& body);

struct RescanBody {
  std::string table;
  std::string condition;  // Empty for all rows.
};

// Reads a request's body, {"table": "...", "where": "..."}.
Result<RescanBody> RescanIn(const std::string& body);

}  // namespace tidemark::web
