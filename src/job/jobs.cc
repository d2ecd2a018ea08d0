#include "job/jobs.h"

#include <fmt/core.h>

#include "sql/sqlstate.h"

namespace tidemark {

Error NoSuchJob(int64_t id) {
  return SqlError(sqlstate::kUnknownObject, fmt::format("there is no job {}", id),
                  "SHOW CHANGEFEED JOBS lists them");
}

Error SlotIsRead(int64_t id, const std::string& slot) {
  return SqlError(sqlstate::kWrongState, fmt::format("job {} reads the slot {}", id, slot),
                  "cancel that job first, or leave the option out to get a new slot");
}

Status CheckJobCount(size_t unreleased) {
  if (unreleased < Jobs::kJobsMax) return {};
  return SqlError(sqlstate::kLimitExceeded,
                  fmt::format("a server runs at most {} jobs", Jobs::kJobsMax),
                  "cancel some, or give one feed several tables");
}

}  // namespace tidemark
