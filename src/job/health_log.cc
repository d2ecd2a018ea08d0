#include "job/health_log.h"

#include <map>
#include <string>

#include "base/contained.h"
#include "base/log.h"
#include "base/wait.h"
#include "job/health.h"
#include "job/watchdog.h"

namespace tidemark {
namespace {

// What the log has last said of a job.
struct Told {
  std::string trouble;  // Empty if the job was well.
  Timestamp error_at;   // Of the job's last error, which may have come and gone between two looks.
};

Told Tell(const JobView& job, const Told& told) {
  Told now{.error_at = job.activity.trouble ? job.activity.trouble->at : Timestamp()};
  // A job logs by itself why it has stopped.
  if (job.record->state != JobState::kRunning || !job.record->is_created()) return now;
  const Health health = HealthOf(job);
  if (!health.concerns.empty()) now.trouble = health.Summary();
  SetLogContext(JobName(job.id));
  if (!now.trouble.empty()) {
    if (now.trouble != told.trouble) LogWarning("the feed {}", now.trouble);
  } else if (!told.trouble.empty() || now.error_at != told.error_at) {
    LogInfo("the feed has recovered, and {}", health.Summary());
  }
  return now;
}

}  // namespace

std::jthread LogHealth(std::function<Result<std::vector<JobView>>()> jobs) {
  return std::jthread([jobs = std::move(jobs)](const std::stop_token& stop) {
    std::map<int64_t, Told> told;
    const auto look = [&]() -> Status {
      TM_ASSIGN(const std::vector<JobView> views, jobs());
      std::map<int64_t, Told> before = std::exchange(told, {});
      for (const JobView& job : views) told[job.id] = Tell(job, before[job.id]);
      return {};
    };
    // A worker that cannot list its jobs logs why by itself.
    while (Sleep(std::chrono::seconds(1), stop)) (void)Contained(look);
  });
}

}  // namespace tidemark
