#include "job/job.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/backoff.h"
#include "base/contained.h"
#include "base/grace_stop.h"
#include "base/log.h"
#include "base/text.h"
#include "job/rescan.h"
#include "job/shard/supervisor.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

// How long a release may go on after a stop. This includes the wait for a last checkpoint.
constexpr Duration kReleaseGrace = std::chrono::milliseconds(3500);
constexpr Duration kCancelTimeout = std::chrono::seconds(5);

Duration AgeOf(const SourceDatabase& database, const JobRecord& record, Timestamp now) {
  return Duration(now.wall_nanos - database.ReadThrough(record.checkpoint).wall_nanos);
}

}  // namespace

Job::Job(JobSpec spec, JobRecord record, StateStore& state, SourceDatabase& database,
         Budgets& budgets, std::unique_ptr<ShardGroup> group)
    : context_{database, {state, std::move(record)}, JobBudgets(budgets)},
      group_(std::move(group)),
      spec_(std::make_shared<const JobSpec>(std::move(spec))) {}

Result<std::shared_ptr<Job>> Job::Open(JobSpec spec, const std::optional<JobRecord>& saved,
                                       StateStore& state, SourceDatabase& database,
                                       Budgets& budgets, std::unique_ptr<ShardGroup> group) {
  TM_CHECK(group != nullptr || database.shards() == 1);
  const Timestamp now = Timestamp::Now();
  JobRecord record =
      saved.value_or(JobRecord{.feed_id = RandomHex(16), .created = now, .modified = now});
  TM_TRY(spec.Claim(record));
  TM_TRY(CheckShardCount(record, database));
  // CREATE crashed before it returned an id, so nobody can manage this job. Remove it.
  if (saved && spec.kind == JobKind::kServed && !record.is_created()) {
    TM_ASSIGN(const JobState next, NextState(record, spec.kind, JobEvent::kGivenUp));
    if (next != record.state) EnterState(record, next, nullptr, now);
  }
  return std::shared_ptr<Job>(
      new Job(std::move(spec), std::move(record), state, database, budgets, std::move(group)));
}

Status Job::KeepHistory(int64_t id) {
  const auto head = record();
  for (uint32_t shard = 0; shard < head->shards && !head->has_ended(); ++shard) {
    const auto saved = shard == 0 ? head : group_->ViewOf(shard).value_or(ShardView()).record;
    // A shard that cannot be read fails its own attempt.
    const Result<JobRecord> own = shard == 0 ? *head : ShardRecord(*head, shard, saved.get());
    if (!own) continue;
    SourceRequest request = spec()->RequestFor(own->feed_id);
    request.targets = spec()->statement.targets;
    request.job_id = id;
    TM_TRY(context_.database.Shard(shard).Keep(request, own->source, own->checkpoint));
  }
  return {};
}

std::string Job::HoldOf(const JobSpec& spec) const {
  return context_.database.HoldOf(spec.RequestFor(record()->feed_id));
}

template <typename Work>
auto Job::TakeTurn(Lock& lock, const std::stop_token& stop, Work work) {
  TM_CHECK(!turn_);
  const std::stop_token token = turn_.emplace(stop).token();
  lock.unlock();
  auto outcome = work(token);
  lock.lock();
  turn_.reset();
  changed_.notify_all();
  return outcome;
}

JobEnd Job::Deliver(const JobSpec& spec, const std::function<Status()>& on_created,
                    const std::stop_token& stop) {
  if (context_.database.shards() == 1) return RunAttempts(spec, context_, on_created, stop);
  return RunShards(spec, context_, *group_, on_created, stop);
}

Status Job::AwaitShards(const std::stop_token& stop) {
  return record()->shards == 1 ? Status() : group_->AwaitRest(stop);
}

JobTask Job::ChooseTask(const std::stop_token& stop) const {
  JobCircumstances now = circumstances_;
  now.is_stopping = stop.stop_requested();
  now.is_being_altered = turn_.has_value();
  return NextTask(*record(), spec_->kind, now);
}

Job::Outcome Job::RunTasks(const std::function<Status()>& on_created, const std::stop_token& stop,
                           const std::stop_token& release_stop) {
  Outcome outcome;
  Backoff backoff;
  for (Lock lock(mutex_);;) {
    const std::shared_ptr<const JobSpec> spec = spec_;
    switch (ChooseTask(stop)) {
      case JobTask::kDeliver:
        is_delivering_ = true;
        outcome.end = TakeTurn(lock, stop, [&](const std::stop_token& token) {
          return Deliver(*spec, on_created, token);
        });
        is_delivering_ = false;
        circumstances_.has_run = true;
        Conclude(outcome.end.status);
        break;
      case JobTask::kCheckSink:
        outcome.end.status = TakeTurn(lock, stop, [&](const std::stop_token& token) -> Status {
          JobRecord seen = *record();
          // Only a cutover ends such a feed, and that leaves nothing of it in the sink.
          if (seen.state == JobState::kSucceeded && !spec->options.source.is_bounded()) return {};
          TM_TRY(context_.OpenSink(*spec, seen, token));
          return {};
        });
        circumstances_.has_run = true;
        circumstances_.has_wrong_sink = !outcome.end.status;
        break;
      case JobTask::kRelease:
        // A release takes no turn, so that no change of state can interrupt it.
        lock.unlock();
        outcome.released = Contained([&] { return Release(*spec, release_stop); });
        lock.lock();
        changed_.notify_all();
        circumstances_.has_tried_release = true;
        if (outcome.released) context_.trouble.Recover();
        if (!outcome.released && !outcome.released.error().stopped() &&
            ChooseTask(stop) == JobTask::kRelease) {
          const Error error =
              outcome.released.error().In("cannot yet free what the job holds at its source");
          LogWarning(error);
          context_.trouble.Note(error);
          changed_.wait_for(lock, stop, backoff.Next(), [] { return false; });
        }
        break;
      case JobTask::kWait:
        changed_.wait(lock, stop, [&] { return ChooseTask(stop) != JobTask::kWait; });
        break;
      case JobTask::kExit:
        return outcome;
    }
  }
}

JobEnd Job::RunToEnd(const std::function<Status()>& on_created, const std::stop_token& stop) {
  const GraceStop give_up(stop, kReleaseGrace);
  const bool had_ended = record()->has_ended();
  auto [end, released] = RunTasks(on_created, stop, give_up.token());
  if (had_ended && !end.status) return end;

  const auto spec = this->spec();
  if (const auto last = record(); last->state == JobState::kCanceled) {
    end.status = Error{last->error, spec->is_durable() ? "tidemark drop clears its state" : ""};
  }
  if (!released) {
    const Error error{fmt::format("cannot remove the feed's {}: {}",
                                  context_.database.traits().objects_noun, released.error().cause),
                      spec->is_durable() ? "run tidemark drop" : "run tidemark drop --orphans"};
    if (end.status) return {error, end.started};
    LogWarning(error);
  }
  if (end.status) {
    LogInfo("{}", had_ended ? "this feed has already finished; tidemark drop clears its state"
                            : "the feed has finished");
  }
  return end;
}

void Job::Serve(int64_t id, const std::stop_token& stop) {
  context_.job_id = id;
  const auto wake_creator = [this] {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
    return Status();
  };
  RunTasks(wake_creator, stop, stop);
}

// Changes the job's state according to how its attempts have ended. Only a served job logs the
// outcome here, since RunToEnd reports its own.
void Job::Conclude(const Status& status) {
  if (record()->has_ended()) return;
  const bool is_served = spec_->kind == JobKind::kServed;
  if (status) {
    ForceEvent(JobEvent::kFinished, nullptr);
    if (is_served) LogInfo("the feed has finished");
    return;
  }
  const Error& error = status.error();
  const bool pauses = spec_->options.job.on_error == OnError::kPause;
  const JobEvent failure = pauses ? JobEvent::kFailedPause : JobEvent::kFailed;
  const bool has_changed = ForceEvent(error.stopped() ? JobEvent::kStopped : failure, &error);
  if (!record()->is_created()) {
    refusal_ = error;
    return;
  }
  if (!error.stopped())
    (record()->shards == 1 ? context_.trouble : context_.owner_trouble).Note(error);
  if (!has_changed) return;
  if (!pauses) context_.budgets.meters().CountFailure(spec_->options.job.metrics_label);
  LogWarning(error.In(pauses ? "paused by an error" : "failed"));
}

bool Job::ForceEvent(JobEvent event, const Error* reason) {
  const JobState state = NextState(*record(), spec_->kind, event).value_or(record()->state);
  if (state == record()->state) return false;
  context_.saved.Force(
      [&](JobRecord& record) { EnterState(record, state, reason, Timestamp::Now()); });
  Interrupt();
  return true;
}

Result<bool> Job::ApplyStatement(JobEvent event) {
  TM_ASSIGN(const JobState state, NextState(*record(), spec_->kind, event));
  if (state == record()->state) return false;
  if (!record()->is_saved()) return ForceEvent(event, nullptr);
  TM_TRY(context_.saved.Update([&](JobRecord& record) {
    EnterState(record, state, nullptr, Timestamp::Now());
    return Status();
  }));
  return true;
}

void Job::Interrupt() {
  if (turn_) turn_->Stop();
  changed_.notify_all();
}

Status Job::Release(const JobSpec& spec, const std::stop_token& stop) {
  // Save "succeeded" before the release: after a crash in between, a running job would find its
  // history gone.
  if (record()->state == JobState::kSucceeded) TM_TRY(context_.saved.Flush());
  // Saving the record stops the job's shards on other workers, and proves that this worker still
  // owns the job.
  if (spec.options.job.is_leased && record()->is_saved())
    TM_TRY(context_.saved.Update([](JobRecord& /*record*/) { return Status(); }));
  TM_TRY(AwaitShards(stop));
  TM_TRY(DropAtShards(context_.database, *record(), group_.get(), spec.is_durable(),
                      spec.options.job.is_leased, stop));
  context_.budgets.directory().RemoveCaches(record()->feed_id);
  if (record()->released) return {};
  const Timestamp frontier = View().frontier();
  if (record()->shards > 1) TM_TRY(group_->Remove());
  if (!record()->is_created() && record()->is_saved()) TM_TRY(context_.saved.Remove());
  context_.saved.Force([&](JobRecord& record) {
    record.released = true;
    record.checkpoint.frontier = frontier;
    record.staged.clear();
    record.rescans.clear();
    if (spec.kind == JobKind::kServed) record.statement = spec.statement.Redacted().ToString();
  });
  return {};
}

bool Job::AwaitRelease(Lock& lock, const std::stop_token& stop) {
  changed_.wait_for(lock, stop, kCancelTimeout,
                    [this] { return circumstances_.has_tried_release || record()->released; });
  return record()->released;
}

Status Job::AwaitCreation(const std::stop_token& stop) {
  Lock lock(mutex_);
  changed_.wait(lock, stop, [this] { return record()->is_created() || record()->has_ended(); });
  if (record()->is_created()) return {};
  ForceEvent(JobEvent::kGivenUp, nullptr);
  AwaitRelease(lock, stop);
  if (stop.stop_requested()) return Stopped();
  return refusal_.value_or(SqlError(sqlstate::kCanceled, "the job was canceled before it started"));
}

Status Job::Pause(const std::stop_token& stop) {
  Lock lock(mutex_);
  TM_ASSIGN(const bool has_changed, ApplyStatement(JobEvent::kPause));
  if (has_changed) {
    if (is_delivering_) Interrupt();
    LogInfo("paused");
  }
  changed_.wait(lock, stop,
                [this] { return !is_delivering_ || record()->state != JobState::kPaused; });
  lock.unlock();
  (void)AwaitShards(stop);
  return {};
}

Status Job::Resume() {
  const std::lock_guard lock(mutex_);
  TM_ASSIGN(const bool has_changed, ApplyStatement(JobEvent::kResume));
  if (!has_changed) return {};
  context_.trouble.Recover();
  context_.owner_trouble.Recover();
  changed_.notify_all();
  return {};
}

Result<bool> Job::Cancel(const std::stop_token& stop) {
  Lock lock(mutex_);
  TM_ASSIGN(const bool has_changed, ApplyStatement(JobEvent::kCancel));
  if (has_changed) {
    context_.trouble.Recover();
    Interrupt();
    LogInfo("canceled");
  } else {
    TM_TRY(context_.saved.Flush());
  }
  return AwaitRelease(lock, stop);
}

Status Job::Alter(const AlterChangefeed& alteration, const Specify& specify,
                  const std::stop_token& stop) {
  if (!alteration.rescan.empty()) {
    TM_TRY(NextState(*record(), spec()->kind, JobEvent::kRescan));
    return RequestRescan(alteration, *spec(), context_, group_.get(), stop);
  }
  Lock lock(mutex_);
  if (!changed_.wait(lock, stop, [this] { return !turn_ || !record()->is_at_rest(); }))
    return Stopped();
  TM_TRY(NextState(*record(), spec_->kind, JobEvent::kAlter));
  const std::shared_ptr<const JobSpec> current = spec_;
  const RetainedHistory history{AgeOf(context_.database, *record(), Timestamp::Now()),
                                wal_bytes_.value_or(0)};
  const Specify checked = [&](CreateChangefeed statement) -> Result<JobSpec> {
    TM_ASSIGN(JobSpec spec, specify(std::move(statement)));
    TM_TRY(CheckNewLimits(current->options.job, spec.options.job, history));
    return spec;
  };
  TM_ASSIGN(JobSpec spec, TakeTurn(lock, stop, [&](const std::stop_token& token) {
              return Contained([&]() -> Result<JobSpec> {
                TM_TRY(AwaitShards(token));
                return ApplyAlteration(alteration, *current, checked, context_, group_.get(),
                                       token);
              });
            }));
  spec_ = std::make_shared<const JobSpec>(std::move(spec));
  LogInfo("altered to {}", spec_->statement.Description());
  return {};
}

void Job::EnforceLimits(const std::vector<std::optional<Retention>>& shards) {
  (void)context_.saved.Flush();  // The first failure has been logged.
  const std::lock_guard lock(mutex_);
  wal_bytes_.reset();
  log_bytes_.reset();
  log_oldest_ = {};
  std::optional<Error> warning;
  for (uint32_t shard = 0; shard < std::min<size_t>(record()->shards, shards.size()); ++shard) {
    if (auto own = EnforceOnShard(shard, shards[shard])) warning = std::move(own);
  }
  if (record()->is_controllable()) retention_warning_ = warning;
}

// Applies the limits to one shard, and returns that shard's warning, if any.
std::optional<Error> Job::EnforceOnShard(uint32_t shard,
                                         const std::optional<Retention>& retention) {
  const auto head = record();
  const auto labeled = [&](const Error& error) {
    return head->shards == 1 ? error : error.In(context_.database.Shard(shard).Label());
  };
  RetentionWatch& watch = retention_[shard];
  if (!retention) {
    watch.NoteUnmeasured();
    if (!spec_->options.job.has_limits()) return std::nullopt;
    return labeled(
        {"the feed's limits are not applied while the source is out of reach", "see the log"});
  }
  const auto seen = shard == 0 ? head : group_->ViewOf(shard).value_or(ShardView()).record;
  if (seen == nullptr) return std::nullopt;
  RetainedLog log;
  const std::string hold = context_.database.Shard(shard).HoldOf(spec_->RequestFor(seen->feed_id));
  const auto found =
      retention->logs.find(retention->logs.contains(seen->feed_id) ? seen->feed_id : hold);
  if (found != retention->logs.end()) {
    log = found->second;
    if (log.held_log_bytes) log_bytes_ = log_bytes_.value_or(0) + *log.held_log_bytes;
    log_oldest_ = std::max(log_oldest_, log.oldest);
    wal_bytes_ = std::max(wal_bytes_.value_or(0), log.bytes);
  }
  if (!head->is_controllable() || !seen->exists_at_source()) return std::nullopt;
  const RetainedHistory history{AgeOf(context_.database, *seen, retention->now), log.bytes,
                                head->state == JobState::kRunning, log.unread_bytes};
  const auto verdict = watch.Judge(spec_->options.job, history, MonotonicNow());
  if (!verdict.warning) return log.warning ? std::optional(labeled(*log.warning)) : std::nullopt;
  Error warning = labeled(*verdict.warning);
  if (verdict.is_news) LogWarning(warning);
  if (!verdict.gives_up) return warning;
  context_.budgets.meters().CountFailure(spec_->options.job.metrics_label);
  ForceEvent(JobEvent::kGivenUp, &warning);
  context_.trouble.Note(warning);
  return warning;
}

Activity Job::OwnActivity() const {
  Activity activity = context_.activity();
  activity.is_delivering = is_delivering_;
  if (!activity.scan && HasWaitingRescan(*record())) activity.scan.emplace();
  activity.retention_warning = retention_warning_;
  activity.owner_trouble = context_.owner_trouble.last();
  if (record()->released) return activity;
  activity.wal_bytes = wal_bytes_;
  activity.log_bytes = log_bytes_;
  activity.log_oldest = log_oldest_;
  return activity;
}

Activity Job::activity() const {
  const std::lock_guard lock(mutex_);
  return OwnActivity();
}

JobView Job::View() const {
  const std::lock_guard lock(mutex_);
  JobView view{.record = record(), .spec = spec_, .activity = OwnActivity()};
  if (!view.record->released) view.hold = HoldOf(*spec_);
  if (group_ != nullptr) AddShards(view, *group_, context_.database);
  return view;
}

}  // namespace tidemark
