#include "job/jobs.h"

#include <fmt/core.h>

#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark {

Error NoSuchJob(int64_t id) {
  return SqlError(sqlstate::kUnknownObject, fmt::format("there is no job {}", id),
                  "SHOW CHANGEFEED JOBS lists them");
}

Status Jobs::AlterRunning(int64_t id, const AlterChangefeed& alteration,
                          const std::stop_token& stop) {
  TM_ASSIGN(const JobView job, View(id));
  const bool pauses = job.record->state == JobState::kRunning && alteration.rescan.empty();
  if (pauses && !job.can_resume()) {
    return SqlError(sqlstate::kWrongState,
                    "the job reads one snapshot, and could not go on after a pause",
                    "let it finish, or cancel it");
  }
  if (pauses) TM_TRY(Pause(id, stop));
  const Result<std::string> altered = Alter(id, alteration, stop);
  if (pauses) TM_TRY(Resume(id, stop));
  return altered ? Status() : altered.error();
}

Result<int64_t> Jobs::FindNamed(std::string_view name) {
  TM_ASSIGN(std::vector<JobView> jobs, List());
  std::erase_if(jobs, [&](const JobView& job) { return name.empty() || job.name() != name; });
  if (jobs.empty()) {
    return SqlError(sqlstate::kUnknownObject,
                    fmt::format("no job has the name {}", Enclose(Abbreviate(name, 128), '\'')),
                    "SHOW CHANGEFEED JOBS lists the names; one with capitals needs quotes");
  }
  const int64_t last = jobs.back().id;
  std::erase_if(jobs, [](const JobView& job) { return job.record->has_ended(); });
  if (jobs.size() <= 1) return jobs.empty() ? last : jobs.front().id;
  // Two workers of a cluster can give out one name at the same moment.
  return SqlError(sqlstate::kWrongState,
                  fmt::format("jobs {} and {} both have that name", jobs[0].id, jobs[1].id),
                  "use an id, and give one of them another name");
}

Status Jobs::CheckNameIsFree(std::string_view name, int64_t id) {
  if (name.empty()) return {};
  TM_ASSIGN(const std::vector<JobView> jobs, List());
  for (const JobView& job : jobs) {
    if (job.id != id && job.name() == name && !job.record->has_ended())
      return NameIsTaken(job.id, name);
  }
  return {};
}

Error NameIsTaken(int64_t id, std::string_view name) {
  return SqlError(sqlstate::kDuplicateObject,
                  fmt::format("job {} has the name {} already", id, Enclose(name, '\'')),
                  "choose another name");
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
