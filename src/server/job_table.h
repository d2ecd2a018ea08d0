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
  Result<std::vector<sql::Values>> Rows(const Request& request) const override;
  Result<int64_t> IdOf(const std::string& name) const override { return jobs_.FindNamed(name); }

 private:
  Jobs& jobs_;
};

// Gives the rows of SHOW WORKERS. `jobs` must outlive the listing.
class WorkerListing final : public store::JobTable {
 public:
  explicit WorkerListing(Jobs& jobs) : jobs_(jobs) {}

  store::ResultColumns Columns() const override;
  Result<std::vector<sql::Values>> Rows(const Request& request) const override;

 private:
  Jobs& jobs_;
};

class Instance;

// Gives the rows of SHOW CAPTURES. `instance` must outlive the listing.
class CaptureListing final : public store::JobTable {
 public:
  explicit CaptureListing(Instance& instance) : instance_(instance) {}

  store::ResultColumns Columns() const override;
  Result<std::vector<sql::Values>> Rows(const Request& request) const override;

 private:
  Instance& instance_;
};

// Gives the rows of SHOW EXTERNAL CONNECTIONS, or with `shows_statements` those of SHOW CREATE ALL
// EXTERNAL CONNECTIONS. Neither has a secret. `instance` must outlive the listing.
class ConnectionListing final : public store::JobTable {
 public:
  ConnectionListing(Instance& instance, bool shows_statements)
      : instance_(instance), shows_statements_(shows_statements) {}

  store::ResultColumns Columns() const override;
  Result<std::vector<sql::Values>> Rows(const Request& request) const override;

 private:
  Instance& instance_;
  const bool shows_statements_;
};

}  // namespace tidemark::server
