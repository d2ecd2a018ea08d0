#include "job/watchdog.h"

#include <utility>
#include "base/log.h"

namespace tidemark {

namespace {

class Watchdog {
 public:
  Watchdog(Origin& origin, std::stop_token stop) : origin_(origin), stop_(std::move(stop)) {}

  // It holds no job while it waits for a source, since that keeps a worker from handing one on.
  void Look(const std::function<JobsById()>& jobs) {
    if (jobs().empty()) {
      gauges_.clear();
      return;
    }
    std::vector<std::optional<Retention>> retention;
    Status status;
    for (uint32_t shard = 0; shard < origin_.shards(); ++shard) {
      if (gauges_.size() == shard) gauges_.push_back(origin_.Shard(shard).MakeGauge(stop_));
      const Result<Retention> measured = gauges_[shard]();
      retention.push_back(measured ? std::optional(*measured) : std::nullopt);
      if (!measured) status = measured.error();
    }
    for (const auto& [id, job] : jobs()) {
      SetLogContext(JobName(id));
      job->Tend(retention);
    }
    SetLogContext("");
    if (MonotonicNow() < guard_due_) return;
    guard_due_ = MonotonicNow() + kGuardInterval;
    for (uint32_t shard = 0; shard < origin_.shards(); ++shard) {
      const Status guarded = retention[shard] ? GuardResting(jobs, shard) : Status();
      if (!guarded) status = guarded;
    }
    // A job that rests never connects, so nobody else would say.
    if (!std::exchange(has_failed_, !status) && !status && !status.error().stopped()) {
      LogWarning(status.error().In("cannot watch what the jobs hold at their source"));
    }
  }

 private:
  static constexpr Duration kGuardInterval = std::chrono::seconds(3);

  Status GuardResting(const std::function<JobsById()>& jobs, uint32_t shard) {
    std::vector<SourceRequest> resting;
    for (const auto& [id, job] : jobs()) {
      const JobView view = job->View();
      const JobState state = view.record->state;
      if (state != JobState::kPaused && state != JobState::kFailed) continue;
      resting.push_back({ShardId(view.record->feed_id, shard), view.spec->options});
    }
    return resting.empty() ? Status() : origin_.Shard(shard).Guard(resting, stop_);
  }

  Origin& origin_;
  const std::stop_token stop_;
  std::vector<Origin::Gauge> gauges_;  // By shard.
  Instant guard_due_;
  bool has_failed_ = false;
};

}  // namespace

std::jthread StartWatchdog(Origin& origin, std::function<JobsById()> jobs) {
  return std::jthread([&origin, jobs = std::move(jobs)](const std::stop_token& stop) {
    for (Watchdog watchdog(origin, stop); !stop.stop_requested();
         (void)Sleep(std::chrono::seconds(1), stop)) {
      watchdog.Look(jobs);
    }
  });
}

JobEnd RunAlone(const std::shared_ptr<Job>& job, Origin& origin,
                const std::function<Status()>& on_created, const std::stop_token& stop,
                bool is_observed) {
  std::jthread watchdog;
  if (is_observed || job->View().spec->options.has_limits()) {
    watchdog = StartWatchdog(origin, [job] { return JobsById{{0, job}}; });
  }
  return job->RunToEnd(on_created, stop);
}

}  // namespace tidemark
