#include "job/health.h"

#include <fmt/core.h>

#include "feed/meter.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLagMax = 10min;
constexpr Duration kDeadLetterAlarm = 15min;
// Nothing can be done for a job that was given up, so it asks for attention only for this long.
constexpr Duration kGivenUpAlarm = 24h;

Duration AgeAt(Timestamp now, Timestamp then) { return Duration(now.wall_nanos - then.wall_nanos); }

// Names the part of the job that no worker runs, if there is one.
std::optional<std::string> FindUnrun(const JobView& job) {
  if (!job.spec->options.job.is_leased) return std::nullopt;
  if (job.worker.empty()) return "it";
  for (const ShardView& shard : job.shards) {
    if (shard.worker.empty()) return shard.label;
  }
  return std::nullopt;
}

std::optional<std::string_view> FindStall(const JobView& job, Timestamp now) {
  if (job.activity.pace.stalled_at) return NameOf(*job.activity.pace.stalled_at);
  if (const auto& trouble = job.activity.owner_trouble;
      trouble && trouble->is_current && AgeAt(now, trouble->since) >= kStallTime) {
    return NameOf(Stage::kSink);
  }
  const bool is_late =
      AgeAt(now, job.reached()) >= kStallTime + job.spec->options.feed.checkpoint_interval;
  return is_late && FindUnrun(job) ? std::optional("worker") : std::nullopt;
}

// What holds up all of a running job's tables.
std::optional<Concern> FindHoldUp(const JobView& job, std::optional<std::string_view> stalled_at) {
  if (const auto unrun = FindUnrun(job)) {
    return Concern{"no worker runs it",
                   {"waiting for a worker to take " + *unrun,
                    "see SHOW WORKERS, and start one that has all of the job's shards"}};
  }
  if (job.waits_for_disk()) {
    return Concern{"a disk is full",
                   job.activity.current_error()->In(
                       "the disk is full; it goes on by itself once there is room")};
  }
  if (const Error* error = job.activity.current_error()) {
    if (error->retry == Retry::kWithBackoff)
      return Concern{"it is retrying", error->In("retrying")};
    return Concern{"it is held up", *error};
  }
  if (!stalled_at) return std::nullopt;
  return Concern{"it is held up", {fmt::format("it waits for its {}", *stalled_at)}};
}

// The counts begin anew with each process, whereas the times are saved.
std::string DescribeDeadLetters(const MeterReading& pace) {
  const uint64_t count = pace.flow.dead_letters;
  if (count == 0)
    return "a row last went to the dead letters at " + pace.dead_letter_at.ToReadable();
  return fmt::format("{} {} gone to the dead letters{}", count,
                     count == 1 ? "row has" : "rows have",
                     pace.flow.messages == 0 ? ", and none to the sink" : "");
}

// A feed whose last rows were dead letters needs attention however long ago that was.
std::optional<Concern> FindDeadLetters(const MeterReading& pace, Timestamp now) {
  if (pace.dead_letter_at.is_zero() || (pace.delivered_at > pace.dead_letter_at &&
                                        AgeAt(now, pace.dead_letter_at) >= kDeadLetterAlarm)) {
    return std::nullopt;
  }
  return Concern{
      "rows go to the dead letters",
      {DescribeDeadLetters(pace), "mend what their reasons name, and RESCAN those rows"}};
}

void AddRunningConcerns(const JobView& job, Timestamp now, Health& health) {
  std::vector<Concern>& concerns = health.concerns;
  const Activity& activity = job.activity;
  if (auto hold_up = FindHoldUp(job, health.stalled_at)) concerns.push_back(*std::move(hold_up));
  for (const TableTrouble& trouble : activity.tables_in_trouble)
    concerns.push_back({"a table waits", trouble.ToError(), trouble.table, trouble.blocking_pid});
  if (activity.retention_warning)
    concerns.push_back({"it holds back too much", *activity.retention_warning});
  if (auto letters = FindDeadLetters(activity.pace, now)) concerns.push_back(*std::move(letters));
  for (const Error& warning : activity.table_warnings)
    concerns.push_back({"it misses a table", warning});
  if (!concerns.empty()) return;
  if (job.record->tables.empty()) {
    concerns.push_back(
        {"it has no table",
         {"no table matches the targets",
          "create one, or ADD another; a pattern with no schema is for public alone"}});
  } else if (const Duration lag = AgeAt(now, job.reached());
             !activity.scan && lag >= kLagMax + job.spec->options.feed.checkpoint_interval) {
    concerns.push_back(
        {"it is far behind",
         {fmt::format("the feed is {} behind", FormatDuration(floor<std::chrono::minutes>(lag))),
          "wait if the lag is falling; if not, see which stage sets the pace"}});
  }
}

void AddRestingConcerns(const JobView& job, Timestamp now, std::vector<Concern>& concerns) {
  const JobRecord& record = *job.record;
  if (!record.error.empty() && (!record.released || AgeAt(now, record.finished) < kGivenUpAlarm)) {
    // The saved text has the remedy inside it. Until a restart, the two are known apart.
    const std::optional<Trouble>& trouble = job.activity.trouble;
    const bool is_known = trouble && trouble->error.ToString() == record.error;
    concerns.push_back({record.has_ended()                  ? "it was given up"
                        : record.state == JobState::kFailed ? "it has failed"
                                                            : "an error has paused it",
                        is_known ? trouble->error : Error{record.error}});
  }
  if (record.released) return;
  if (!record.has_ended()) {
    if (const auto& warning = job.activity.retention_warning)
      concerns.push_back({"it holds back too much", *warning});
  } else if (const Error* error = job.activity.current_error();
             error != nullptr && error->ToString() != record.error) {
    concerns.push_back({"it cannot free its source", *error});
  }
}

bool IsMoving(const JobView& job, Timestamp now) {
  const MeterReading& pace = job.activity.pace;
  const Duration window = RateWindow(job.spec->options.feed.checkpoint_interval);
  return job.activity.scan || pace.is_sending || AgeAt(now, pace.delivered_at) < window;
}

std::string Doing(const JobView& job, const Health& health) {
  const Activity& activity = job.activity;
  if (!job.record->is_created())
    return activity.start_wait ? "starting: " + activity.start_wait->cause : "starting";
  if (health.stalled_at) return "stalled: " + health.Reason();
  if (FindHoldUp(job, std::nullopt)) return health.Reason();
  if (const size_t count = activity.tables_in_trouble.size(); count > 0)
    return health.Reason() + (count == 1 ? "" : " (the log has the other tables that wait)");
  if (activity.scan) return fmt::format("scanning: {:.0f}%", 100 * activity.scan->share());
  const Timestamp frontier = job.frontier();
  return frontier.is_zero() ? "scanning" : "running: resolved=" + frontier.ToString();
}

}  // namespace

std::string Health::Summary() const {
  if (stalled_at) return fmt::format("has stalled at its {}", *stalled_at);
  return concerns.empty() ? fmt::format("is {}", name())
                          : "needs attention: " + concerns.front().summary;
}

Health HealthOf(const JobView& job, Timestamp now) {
  using enum Health::State;
  Health health;
  if (job.record->state != JobState::kRunning) {
    health.state = kStopped;
    AddRestingConcerns(job, now, health.concerns);
  } else if (job.record->is_created()) {
    health.state = IsMoving(job, now) ? kMoving : kIdle;
    health.stalled_at = FindStall(job, now);
    AddRunningConcerns(job, now, health);
  } else if (job.activity.start_wait) {
    health.concerns.push_back({"it waits for a transaction", *job.activity.start_wait});
  }
  if (!health.concerns.empty()) health.state = health.stalled_at ? kStalled : kNeedsAttention;
  return health;
}

std::string RunningStatus(const JobView& job, const Health& health) {
  if (job.record->released || job.spec == nullptr) return "";
  if (job.record->has_ended()) return "waiting for the source, to give up " + job.DescribeHold();
  std::string text =
      job.record->state == JobState::kRunning
          ? Doing(job, health)
          : fmt::format("still holds {0}; RESUME JOB {1} goes on, and CANCEL JOB {1} frees that",
                        job.DescribeHold(), job.id);
  if (const auto& warning = job.activity.retention_warning) text += "; warning: " + warning->cause;
  const std::vector<Error>& warnings = job.activity.table_warnings;
  if (!warnings.empty()) text += "; warning: " + warnings.front().cause;
  if (warnings.size() > 1) text += ", and more in the log";
  return text;
}

}  // namespace tidemark
