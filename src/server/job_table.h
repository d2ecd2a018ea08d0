#pragma once

#include "job/scheduler.h"
#include "store/exec/plan.h"

namespace tidemark::server {

// The rows of SHOW CHANGEFEED JOBS: CockroachDB's columns, and then our own.
class JobListing final : public store::JobTable {
 public:
  explicit JobListing(Scheduler& scheduler) : scheduler_(scheduler) {}

  store::ResultColumns Columns() const override;
  Result<std::vector<sql::Values>> Rows(std::optional<int64_t> id) const override;

 private:
  Scheduler& scheduler_;
};

}  // namespace tidemark::server
