#pragma once

#include <memory>
#include <string>

#include "cluster/config.h"
#include "job/alter.h"
#include "job/jobs.h"

namespace tidemark::cluster {

// Jobs that are kept in etcd, and run by this worker and the others. Its own stop with `stop`, or
// when it is destroyed, and move on at once. `database` and `budgets` outlive it.
std::unique_ptr<Jobs> MakeJobs(const Config& config, std::string address, SourceDatabase& database,
                               Budgets& budgets, Specify specify, const std::stop_token& stop);

}  // namespace tidemark::cluster
