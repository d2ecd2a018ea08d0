#pragma once

#include <optional>
#include <string>

#include "job/alter.h"
#include "job/jobs.h"

namespace tidemark {

struct ReplayRequest {
  int64_t job = 0;
  Timestamp from;
  std::optional<std::string> sink_uri;
};

// Sends a job's changes since a time again, by a new job with the same statement and a cursor, and
// returns the new job's id.
//
// With a sink of its own, the new job runs beside the old one, and ends at the present. Without
// one, it takes the old job's place and its name, since two feeds in one sink would reorder a key's
// changes. A failure leaves the old job as it was; a crash may leave it paused and without a name.
Result<int64_t> Replay(const ReplayRequest& request, Jobs& jobs, const Specify& specify,
                       SourceDatabase& database, Budgets& budgets, const std::stop_token& stop);

// Why Replay would refuse the job, with a sink of its own or without one.
std::optional<Error> FindReplayObstacle(const JobView& job, bool has_own_sink);

}  // namespace tidemark
