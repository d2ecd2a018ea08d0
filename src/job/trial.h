#pragma once

#include <memory>

#include "job/attempts.h"

namespace tidemark {

// A feed that does not exist, prepared at its source as if it were about to be created. Nothing is
// changed there. For one thread. The spec, the database and the budgets must outlive the trial.
class Trial {
 public:
  Trial(const JobSpec& spec, SourceDatabase& database, Budgets& budgets);

  // Checks the feed's rules against its tables, and returns the tables.
  Result<SourceSchema> Prepare(const std::stop_token& stop);
  // May be called once Prepare has succeeded.
  Source& source() { return *source_; }
  // For rows that are read from the source.
  Monitor& memory() { return *context_.budgets.sink().memory; }
  Status ReachSink(const std::stop_token& stop);

 private:
  const JobSpec& spec_;
  const std::unique_ptr<StateStore> state_ = MakeMemoryState();
  JobRecord record_;
  JobContext context_;
  std::unique_ptr<Source> source_;
};

}  // namespace tidemark
