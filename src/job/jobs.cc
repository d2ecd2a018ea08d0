#include "job/jobs.h"

#include <fmt/core.h>

#include "sql/sqlstate.h"

namespace tidemark {

Error NoSuchJob(int64_t id) {
  return SqlError(sqlstate::kUnknownObject, fmt::format("there is no job {}", id),
                  "SHOW CHANGEFEED JOBS lists them");
}

Error HoldIsTaken(int64_t id, const SourceTraits& source, const std::string& hold) {
  return SqlError(sqlstate::kWrongState,
                  fmt::format("job {} reads the {} {}", id, source.hold_noun, hold),
                  fmt::format("cancel that job first, or leave the option out to get a new {}",
                              source.hold_noun));
}

Status CheckJobCount(size_t unreleased) {
  if (unreleased < Jobs::kJobsMax) return {};
  return SqlError(sqlstate::kLimitExceeded,
                  fmt::format("a server runs at most {} jobs", Jobs::kJobsMax),
                  "cancel some, or give one feed several tables");
}

}  // namespace tidemark
