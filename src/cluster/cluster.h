#pragma once

#include <memory>
#include <string>

#include "cluster/config.h"
#include "job/alter.h"
#include "job/jobs.h"

namespace tidemark::cluster {

// Returns Jobs that are kept in etcd, and run by this worker and the others. When `stop` stops or
// the object is destroyed, this worker's jobs stop and move to other workers at once. `database`
// and `budgets` outlive the object.
std::unique_ptr<Jobs> MakeJobs(const Config& config, std::string address, SourceDatabase& database,
                               Budgets& budgets, Specify specify, const std::stop_token& stop);

}  // namespace tidemark::cluster
