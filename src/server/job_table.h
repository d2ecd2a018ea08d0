#pragma once

#include "job/jobs.h"
#include "store/exec/plan.h"

namespace tidemark::server {

// Gives the rows of SHOW CHANGEFEED JOBS: CockroachDB's columns, and then our own. `jobs` must
// outlive the listing.
class JobListing final : public store::JobTable {
 public:
  explicit JobListing(Jobs& jobs) : jobs_(jobs) {}

  store::ResultColumns Columns() const override;
  Result<std::vector<sql::Values>> Rows(std::optional<int64_t> id) const override;

 private:
  Jobs& jobs_;
};

// Gives the rows of SHOW WORKERS. `jobs` must outlive the listing.
class WorkerListing final : public store::JobTable {
 public:
  explicit WorkerListing(Jobs& jobs) : jobs_(jobs) {}

  store::ResultColumns Columns() const override;
  Result<std::vector<sql::Values>> Rows(std::optional<int64_t> id) const override;

 private:
  Jobs& jobs_;
};

class Instance;

// Gives the rows of SHOW CAPTURES. `instance` must outlive the listing.
class CaptureListing final : public store::JobTable {
 public:
  explicit CaptureListing(Instance& instance) : instance_(instance) {}

  store::ResultColumns Columns() const override;
  Result<std::vector<sql::Values>> Rows(std::optional<int64_t> id) const override;

 private:
  Instance& instance_;
};

}  // namespace tidemark::server
