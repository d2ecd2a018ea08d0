#pragma once

#include "job/jobs.h"
#include "store/exec/plan.h"

namespace tidemark::server {

// The rows of SHOW CHANGEFEED JOBS: CockroachDB's columns, and then our own.
class JobListing final : public store::JobTable {
 public:
  explicit JobListing(Jobs& jobs) : jobs_(jobs) {}

  store::ResultColumns Columns() const override;
  Result<std::vector<sql::Values>> Rows(std::optional<int64_t> id) const override;

 private:
  Jobs& jobs_;
};

// The rows of SHOW WORKERS.
class WorkerListing final : public store::JobTable {
 public:
  explicit WorkerListing(Jobs& jobs) : jobs_(jobs) {}

  store::ResultColumns Columns() const override;
  Result<std::vector<sql::Values>> Rows(std::optional<int64_t> id) const override;

 private:
  Jobs& jobs_;
};

}  // namespace tidemark::server
