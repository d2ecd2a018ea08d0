#include "job/job.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/contained.h"
#include "base/grace_stop.h"
#include "base/log.h"
#include "base/text.h"
#include "job/backoff.h"
#include "job/supervisor.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

using enum JobState;

// From the stop, so it includes the wait for a last checkpoint.
constexpr Duration kReleaseGrace = std::chrono::milliseconds(3500);
constexpr Duration kCancelPatience = std::chrono::seconds(5);

Error WrongState(std::string_view verb, const JobRecord& record) {
  if (!record.has_ended()) {
    return SqlError(sqlstate::kWrongState, fmt::format("cannot {} a job that is pending", verb),
                    "wait until CREATE CHANGEFEED returns, or cancel it");
  }
  return SqlError(sqlstate::kWrongState,
                  fmt::format("cannot {} a job that {}", verb,
                              record.state == kCanceled ? "was canceled" : "has succeeded"),
                  "it has ended for good; create a new feed");
}

bool IsControllable(const JobRecord& record) { return record.is_created() && !record.has_ended(); }

Duration AgeOf(const JobRecord& record, Timestamp now) {
  return Duration(now.wall_nanos -
                  std::max(record.checkpoint.start, record.checkpoint.frontier).wall_nanos);
}

}  // namespace

Job::Job(JobSpec spec, JobRecord record, StateStore& state, Origin& origin, Budgets& budgets,
         std::unique_ptr<Crew> crew)
    : parts_{origin, {state, std::move(record)}, JobBudgets(budgets)},
      crew_(std::move(crew)),
      slot_(origin.SlotOf({this->record()->feed_id, spec.options, spec.is_durable()})),
      spec_(std::make_shared<const JobSpec>(std::move(spec))) {}

Result<std::shared_ptr<Job>> Job::Open(JobSpec spec, const std::optional<JobRecord>& saved,
                                       StateStore& state, Origin& origin, Budgets& budgets,
                                       std::unique_ptr<Crew> crew) {
  TM_CHECK(crew != nullptr || origin.shards() == 1);
  const Timestamp now = Timestamp::Now();
  JobRecord record =
      saved.value_or(JobRecord{.feed_id = RandomHex(16), .created = now, .modified = now});
  TM_TRY(spec.Claim(record));
  TM_TRY(CheckShardCount(record, origin));
  // Its creator was never told that it exists.
  if (saved && spec.kind == JobKind::kServed && !record.is_created()) record.state = kCanceled;
  return std::shared_ptr<Job>(
      new Job(std::move(spec), std::move(record), state, origin, budgets, std::move(crew)));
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
  if (parts_.origin.shards() == 1) return RunAttempts(spec, parts_, on_created, stop);
  return RunShards(spec, parts_, *crew_, on_created, stop);
}

Status Job::AwaitShards(const std::stop_token& stop) {
  return record()->shards == 1 ? Status() : crew_->AwaitRest(stop);
}

JobEnd Job::RunToEnd(const std::function<Status()>& on_created, const std::stop_token& stop) {
  const GraceStop give_up(stop, kReleaseGrace);
  Lock lock(mutex_);
  const JobSpec& spec = *spec_;  // Only a served job is altered.
  const bool had_ended = record()->has_ended();
  JobEnd end = TakeTurn(lock, stop, [&](const std::stop_token& token) -> JobEnd {
    if (!had_ended) return Deliver(spec, on_created, token);
    JobRecord seen = *record();
    const auto sink = parts_.OpenSink(spec, seen, token);
    return {sink ? Status() : sink.error()};
  });
  if (had_ended && !end.status) return end;
  if (!record()->has_ended() && end.status) End(kSucceeded, nullptr);
  lock.unlock();

  const auto last = record();
  if (last->state == kCanceled) {
    end.status = Error{last->error, spec.is_durable() ? "tidemark drop clears its state" : ""};
  }
  if (last->has_ended() || !last->is_created() || !spec.is_durable()) {
    if (const Status released = Release(spec, give_up.token()); !released) {
      const Error error{"cannot remove the feed's slot and publication: " + released.error().cause,
                        spec.is_durable() ? "run tidemark drop" : "run tidemark drop --orphans"};
      if (end.status) return {error, end.started};
      LogWarning(error);
    }
  }
  if (end.status) {
    LogInfo("{}", had_ended ? "this feed has already finished; tidemark drop clears its state"
                            : "the feed has finished");
  }
  return end;
}

void Job::Serve(int64_t id, const std::stop_token& stop) {
  parts_.job_id = id;
  const auto has_work = [this] {
    return !turn_ && (record()->state == kRunning || record()->has_ended());
  };
  const std::function<Status()> on_created = [this] {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
    return Status();
  };
  Backoff backoff;
  Lock lock(mutex_);
  while (!record()->released && changed_.wait(lock, stop, has_work) && !stop.stop_requested()) {
    const std::shared_ptr<const JobSpec> spec = spec_;
    if (record()->state == kRunning) {
      is_delivering_ = true;
      const Status status = TakeTurn(lock, stop, [&](const std::stop_token& token) {
        return Deliver(*spec, on_created, token).status;
      });
      is_delivering_ = false;
      Conclude(status);
      continue;
    }
    const Status released = TakeTurn(lock, stop, [&](const std::stop_token& token) {
      return Contained([&] { return Release(*spec, token); });
    });
    has_tried_release_ = true;
    if (released || released.error().stopped()) continue;
    const Error error = released.error().In("cannot yet free what the job holds at its source");
    LogWarning(error);
    parts_.health.Note(error);
    changed_.wait_for(lock, stop, backoff.Next(), [] { return false; });
  }
}

void Job::Conclude(const Status& status) {
  if (record()->has_ended()) return;
  if (status) {
    LogInfo("the feed has finished");
    return End(kSucceeded, nullptr);
  }
  const Error& error = status.error();
  if (!record()->is_created()) {
    refusal_ = error;
    return End(kCanceled, &error);
  }
  if (error.stopped()) return;
  (record()->shards == 1 ? parts_.health : parts_.owner_health).Note(error);
  if (record()->state != kRunning) return;
  const bool pauses = spec_->options.on_error == OnError::kPause;
  if (!pauses) parts_.budgets.meters().CountFailure(spec_->options.metrics_label);
  End(pauses ? kPaused : kFailed, &error);
  LogWarning(error.In(pauses ? "paused by an error" : "failed"));
}

void Job::End(JobState state, const Error* reason) {
  parts_.ledger.Force([&](JobRecord& record) {
    record.state = state;
    record.modified = Timestamp::Now();
    record.finished = state == kPaused ? Timestamp{} : record.modified;
    record.error = reason != nullptr ? reason->ToString() : "";
  });
  Interrupt();
}

void Job::Interrupt() {
  if (turn_) turn_->Stop();
  changed_.notify_all();
}

Status Job::Release(const JobSpec& spec, const std::stop_token& stop) {
  // Or a crash would leave a finished feed to fail for want of its slot.
  if (record()->state == kSucceeded) TM_TRY(parts_.ledger.Flush());
  // This stops its shards on other workers, and shows that the job is still this one's.
  if (spec.options.is_leased && record()->is_saved())
    TM_TRY(parts_.ledger.Update([](JobRecord& /*record*/) { return Status(); }));
  TM_TRY(AwaitShards(stop));
  TM_TRY(DropAtShards(parts_.origin, *record(), crew_.get(), spec.is_durable(),
                      spec.options.is_leased, stop));
  if (record()->released) return {};
  const Timestamp frontier = View().frontier();
  if (record()->shards > 1) TM_TRY(crew_->Remove());
  if (!record()->is_created() && record()->is_saved()) TM_TRY(parts_.ledger.Remove());
  parts_.ledger.Force([&](JobRecord& record) {
    record.released = true;
    record.checkpoint.frontier = frontier;
    record.staged.clear();
    if (spec.kind == JobKind::kServed) record.statement = spec.statement.Redacted().ToString();
  });
  return {};
}

bool Job::AwaitRelease(Lock& lock, const std::stop_token& stop) {
  changed_.wait_for(lock, stop, kCancelPatience,
                    [this] { return has_tried_release_ || record()->released; });
  return record()->released;
}

Status Job::AwaitCreation(const std::stop_token& stop) {
  Lock lock(mutex_);
  changed_.wait(lock, stop, [this] { return record()->is_created() || record()->has_ended(); });
  if (record()->is_created()) return {};
  if (!record()->has_ended()) End(kCanceled, nullptr);
  AwaitRelease(lock, stop);
  if (stop.stop_requested()) return Stopped();
  return refusal_.value_or(SqlError(sqlstate::kCanceled, "the job was canceled before it started"));
}

Status Job::SetState(JobState state) {
  return parts_.ledger.Update([&](JobRecord& record) {
    record.state = state;
    record.modified = Timestamp::Now();
    record.finished = state == kCanceled ? record.modified : Timestamp{};
    if (state == kRunning) {
      record.error.clear();
      ++record.resumes;
    }
    return Status();
  });
}

Status Job::Pause(const std::stop_token& stop) {
  Lock lock(mutex_);
  if (!IsControllable(*record())) return WrongState("pause", *record());
  if (record()->state != kPaused) {
    TM_TRY(SetState(kPaused));
    if (is_delivering_) Interrupt();
    LogInfo("paused");
  }
  changed_.wait(lock, stop, [this] { return !is_delivering_ || record()->state != kPaused; });
  lock.unlock();
  (void)AwaitShards(stop);
  return {};
}

Status Job::Resume() {
  const std::lock_guard lock(mutex_);
  if (!IsControllable(*record())) return WrongState("resume", *record());
  if (record()->state == kRunning) return {};
  TM_TRY(SetState(kRunning));
  parts_.health.Recover();
  parts_.owner_health.Recover();
  changed_.notify_all();
  return {};
}

Result<bool> Job::Cancel(const std::stop_token& stop) {
  Lock lock(mutex_);
  if (record()->state == kSucceeded) return WrongState("cancel", *record());
  if (record()->state != kCanceled) {
    if (record()->is_saved()) TM_TRY(SetState(kCanceled));
    End(kCanceled, nullptr);
    LogInfo("canceled");
  } else {
    TM_TRY(parts_.ledger.Flush());
  }
  return AwaitRelease(lock, stop);
}

Status Job::Alter(const AlterChangefeed& alteration, const Specify& specify,
                  const std::stop_token& stop) {
  Lock lock(mutex_);
  const auto is_at_rest = [this] {
    return record()->state == kPaused || record()->state == kFailed;
  };
  if (!changed_.wait(lock, stop, [&] { return !turn_ || !is_at_rest(); })) return Stopped();
  if (!IsControllable(*record())) return WrongState("alter", *record());
  if (!is_at_rest()) {
    return SqlError(sqlstate::kWrongState, "the job is not paused", "run PAUSE JOB first");
  }
  const std::shared_ptr<const JobSpec> current = spec_;
  const Holding holding{AgeOf(*record(), Timestamp::Now()), wal_bytes_.value_or(0)};
  const Specify checked = [&](CreateChangefeed statement) -> Result<JobSpec> {
    TM_ASSIGN(JobSpec spec, specify(std::move(statement)));
    TM_TRY(CheckNewLimits(current->options, spec.options, holding));
    return spec;
  };
  TM_ASSIGN(JobSpec spec, TakeTurn(lock, stop, [&](const std::stop_token& token) {
              return Contained([&]() -> Result<JobSpec> {
                TM_TRY(AwaitShards(token));
                return ApplyAlteration(alteration, *current, checked, parts_, crew_.get(), token);
              });
            }));
  spec_ = std::make_shared<const JobSpec>(std::move(spec));
  LogInfo("altered to {}", spec_->statement.Description());
  return {};
}

void Job::Tend(const std::vector<std::optional<Retention>>& shards) {
  (void)parts_.ledger.Flush();  // The first failure has been logged.
  const std::lock_guard lock(mutex_);
  wal_bytes_.reset();
  std::optional<Error> warning;
  for (uint32_t shard = 0; shard < std::min<size_t>(record()->shards, shards.size()); ++shard) {
    if (auto own = TendShard(shard, shards[shard])) warning = std::move(own);
  }
  if (IsControllable(*record())) retention_warning_ = warning;
}

// Returns its warning.
std::optional<Error> Job::TendShard(uint32_t shard, const std::optional<Retention>& retention) {
  const auto head = record();
  const auto labeled = [&](const Error& error) {
    return head->shards == 1 ? error : error.In(parts_.origin.Shard(shard).Label());
  };
  RetentionWatch& watch = retention_[shard];
  if (!retention) {
    watch.LoseSight();
    if (!spec_->options.has_limits()) return std::nullopt;
    return labeled(
        {"the feed's limits are not applied while the source is out of reach", "see the log"});
  }
  const auto seen = shard == 0 ? head : crew_->Look(shard).value_or(ShardView()).record;
  if (seen == nullptr) return std::nullopt;
  RetainedLog log;
  const std::string slot =
      parts_.origin.SlotOf({seen->feed_id, spec_->options, spec_->is_durable()});
  if (const auto found = retention->logs_by_slot.find(slot);
      found != retention->logs_by_slot.end()) {
    log = found->second;
    wal_bytes_ = std::max(wal_bytes_.value_or(0), log.bytes);
  }
  if (!IsControllable(*head) || !seen->exists_at_source()) return std::nullopt;
  const Holding holding{AgeOf(*seen, retention->now), log.bytes, head->state == kRunning,
                        log.unread_bytes};
  const auto verdict = watch.Judge(spec_->options, holding, MonotonicNow());
  if (!verdict.warning) return std::nullopt;
  Error warning = labeled(*verdict.warning);
  if (verdict.is_news) LogWarning(warning);
  if (!verdict.gives_up) return warning;
  parts_.budgets.meters().CountFailure(spec_->options.metrics_label);
  End(kCanceled, &warning);
  return warning;
}

Activity Job::OwnActivity() const {
  Activity activity = parts_.activity();
  activity.is_delivering = is_delivering_;
  activity.retention_warning = retention_warning_;
  activity.owner_trouble = parts_.owner_health.last();
  if (!record()->released) activity.wal_bytes = wal_bytes_;
  return activity;
}

Activity Job::activity() const {
  const std::lock_guard lock(mutex_);
  return OwnActivity();
}

JobView Job::View() const {
  const std::lock_guard lock(mutex_);
  JobView view{.record = record(), .spec = spec_, .activity = OwnActivity()};
  if (!view.record->released) view.slot = slot_;
  if (crew_ != nullptr) AddShards(view, *crew_, parts_.origin);
  return view;
}

}  // namespace tidemark
