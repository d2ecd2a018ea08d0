#include "job/watchdog.h"

#include <utility>

#include "base/contained.h"
#include "base/log.h"
#include "job/health_log.h"

namespace tidemark {

namespace {

class WatchLoop {
 public:
  WatchLoop(SourceDatabase& database, std::stop_token stop)
      : database_(database), stop_(std::move(stop)) {}

  // Keeps no pointer to a job while it waits for a source, since a worker cannot hand on a job that
  // is still in use.
  void RunOnce(const std::function<JobsById()>& jobs) {
    if (jobs().empty()) {
      gauges_.clear();
      return;
    }
    std::vector<std::optional<Retention>> retention;
    Status status;
    for (uint32_t shard = 0; shard < database_.shards(); ++shard) {
      if (gauges_.size() == shard) gauges_.push_back(database_.Shard(shard).MakeGauge(stop_));
      const auto held = OwnersOfHolds(jobs(), shard);
      const Result<Retention> measured = gauges_[shard]->Measure(held);
      retention.push_back(measured ? std::optional(*measured) : std::nullopt);
      if (!measured) status = measured.error();
    }
    for (const auto& [id, job] : jobs()) {
      SetLogContext(JobName(id));
      job->EnforceLimits(retention);
    }
    SetLogContext("");
    if (MonotonicNow() < guard_due_) return;
    guard_due_ = MonotonicNow() + kGuardInterval;
    for (uint32_t shard = 0; shard < database_.shards(); ++shard) {
      const Status guarded = retention[shard] ? KeepTablesWritable(jobs, shard) : Status();
      if (!guarded) status = guarded;
    }
    // A paused or failed job never connects, so nothing else would report this error.
    if (!std::exchange(has_failed_, !status) && !status && !status.error().stopped()) {
      LogWarning(status.error().In("cannot watch what the jobs hold at their source"));
    }
  }

 private:
  static constexpr Duration kGuardInterval = std::chrono::seconds(3);

  // A job that takes over an existing hold owns it only once the job is created.
  std::map<std::string, int64_t> OwnersOfHolds(const JobsById& jobs, uint32_t shard) const {
    std::map<std::string, int64_t> owners;
    for (const auto& [id, job] : jobs) {
      const auto record = job->record();
      if (job->hold().empty() || !record->is_created() || record->has_ended()) continue;
      const SourceRequest request = job->spec()->RequestFor(ShardId(record->feed_id, shard));
      owners[database_.Shard(shard).HoldOf(request)] = id;
    }
    return owners;
  }

  Status KeepTablesWritable(const std::function<JobsById()>& jobs, uint32_t shard) {
    std::vector<SourceRequest> resting;
    for (const auto& [id, job] : jobs()) {
      const auto record = job->record();
      if (!record->is_at_rest()) continue;
      resting.push_back(job->spec()->RequestFor(ShardId(record->feed_id, shard)));
    }
    return resting.empty() ? Status() : database_.Shard(shard).KeepTablesWritable(resting, stop_);
  }

  SourceDatabase& database_;
  const std::stop_token stop_;
  std::vector<std::unique_ptr<RetentionGauge>> gauges_;  // By shard.
  Instant guard_due_;
  bool has_failed_ = false;
};

}  // namespace

Watchdog::Watchdog(SourceDatabase& database, std::function<JobsById()> jobs)
    : thread_([this, &database, jobs = std::move(jobs)](const std::stop_token& stop) {
        for (WatchLoop loop(database, stop); !stop.stop_requested();) {
          const Status watched = Contained([&] {
            loop.RunOnce(jobs);
            return Status();
          });
          if (!watched) LogWarning(watched.error().In("cannot watch the jobs"));
          std::unique_lock lock(mutex_);
          woken_.wait_for(lock, stop, std::chrono::seconds(1), [this] { return is_woken_; });
          is_woken_ = false;
        }
      }) {}

void Watchdog::Wake() {
  const std::lock_guard lock(mutex_);
  is_woken_ = true;
  woken_.notify_one();
}

JobEnd RunAlone(const std::shared_ptr<Job>& job, SourceDatabase& database,
                const std::function<Status()>& on_created, const std::stop_token& stop,
                bool is_observed) {
  const auto spec = job->spec();
  const bool always = is_observed || spec->options.job.has_limits();
  std::optional<Watchdog> watchdog;
  if (always || spec->is_durable()) {
    watchdog.emplace(database, [job, always] {
      const auto trouble = always ? std::nullopt : job->activity().trouble;
      return always || (trouble && trouble->is_current) ? JobsById{{0, job}} : JobsById();
    });
  }
  const std::jthread health_log =
      spec->is_durable() ? LogHealth([job] { return std::vector{job->View()}; }) : std::jthread();
  return job->RunToEnd(on_created, stop);
}

}  // namespace tidemark
