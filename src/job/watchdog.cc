#include "job/watchdog.h"

#include "base/log.h"

namespace tidemark {

std::jthread StartWatchdog(Origin& origin, std::function<JobsById()> jobs) {
  return std::jthread([&origin, jobs = std::move(jobs)](const std::stop_token& stop) {
    for (Origin::Gauge gauge; !stop.stop_requested(); (void)Sleep(std::chrono::seconds(1), stop)) {
      const JobsById watched = jobs();
      if (watched.empty()) {
        gauge = nullptr;
        continue;
      }
      if (!gauge) gauge = origin.MakeGauge(stop);
      // A source that is down is for the jobs to report.
      std::optional<Retention> retention;
      if (auto measured = gauge()) retention = *std::move(measured);
      for (const auto& [id, job] : watched) {
        SetLogContext(JobName(id));
        job->Tend(retention);
      }
    }
  });
}

JobEnd RunAlone(const std::shared_ptr<Job>& job, Origin& origin,
                const std::function<Status()>& on_created, const std::stop_token& stop) {
  std::jthread watchdog;
  if (job->View().spec->options.has_limits()) {
    watchdog = StartWatchdog(origin, [job] { return JobsById{{0, job}}; });
  }
  return job->RunToEnd(on_created, stop);
}

}  // namespace tidemark
