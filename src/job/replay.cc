#include "job/replay.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "base/variables.h"
#include "job/outflow.h"
#include "job/rescan.h"
#include "job/trial.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

Result<CreateChangefeed> ReplayingStatement(const JobView& job, const ReplayRequest& request) {
  CreateChangefeed feed = job.spec->statement;
  std::erase_if(feed.options, [&](const OptionSetting& option) {
    return ChoosesStart(option.name) ||
           (request.sink_uri && (option.name == "name" || option.name == "end_time"));
  });
  feed.options.push_back({"cursor", request.from.ToString()});
  if (!request.sink_uri) return feed;
  // The new job is a client's, which must not send the server's own secrets anywhere.
  const auto has_variables = [](const OptionSetting& option) {
    return VariablesIn(option.name) != Variables::kNone && HasVariables(option.value.value_or(""));
  };
  if (feed.is_declared && std::ranges::any_of(feed.options, has_variables)) {
    return Error{"the job's options have variables of the server, which stay with its own sink",
                 "replay into the same sink"};
  }
  feed.is_declared = false;
  feed.sink_uri = request.sink_uri;
  const Timestamp end =
      std::min(Timestamp::Now(), job.spec->options.source.end_time.value_or(Timestamp::Now()));
  feed.options.push_back({"end_time", end.ToString()});
  return feed;
}

// A new job binds its rules to the names of today, whereas the old one has followed each rename.
Status CheckRulesHold(const JobView& job, const JobSpec& spec, SourceDatabase& database,
                      Budgets& budgets, const std::stop_token& stop) {
  for (uint32_t shard = 0; shard < job.record->shards; ++shard) {
    const auto record = job.RecordOf(shard);
    if (record == nullptr) return Error{"a shard of the job has not begun", "try again later"};
    TM_ASSIGN(const Rulebook earlier, Rulebook::Read(record->checkpoint.source_state));
    const JobSpec own = job.shards.empty() ? spec : spec.OnShard(shard);
    Trial trial(own, database, budgets);
    TM_ASSIGN(const SourceSchema schema, trial.Prepare(stop));
    TM_TRY(CheckSendsNoMore(schema.tables, earlier, spec.options.source.rules.filter));
  }
  return {};
}

Status SetName(Jobs& jobs, int64_t id, const std::string& name, const std::stop_token& stop) {
  const std::string clause = name.empty() ? "UNSET name" : "SET name=" + Enclose(name, '\'');
  TM_ASSIGN(const AlterChangefeed alteration,
            ParseAlterChangefeed(fmt::format("ALTER CHANGEFEED {} {}", id, clause)));
  TM_TRY(jobs.Alter(id, alteration, stop));
  return {};
}

bool OwesRescan(const JobView& job, SourceDatabase& database) {
  for (uint32_t shard = 0; shard < job.record->shards; ++shard) {
    const auto record = job.RecordOf(shard);
    if (record != nullptr && database.IsRescanning(record->checkpoint)) return true;
  }
  return HasWaitingRescan(*job.record);
}

// The old job must be at rest.
Result<int64_t> CreateSuccessor(const ReplayRequest& request, CreateChangefeed feed, Jobs& jobs,
                                SourceDatabase& database, const std::stop_token& stop) {
  TM_ASSIGN(const JobView old, jobs.View(request.job));
  if (old.frontier() < request.from || OwesRescan(old, database)) {
    return SqlError(sqlstate::kWrongState, "the job still owes rows that this replay would skip",
                    old.frontier() < request.from && !old.frontier().is_zero()
                        ? "choose a time up to " + old.frontier().ToReadable()
                        : "let its scan finish first");
  }
  if (old.name().empty()) return jobs.Create(std::move(feed), stop);
  TM_TRY(SetName(jobs, old.id, "", stop));
  Result<int64_t> id = jobs.Create(std::move(feed), stop);
  if (const Status named = id ? Status() : SetName(jobs, old.id, old.name(), stop); !named)
    LogWarning(named.error().In(fmt::format("job {} has lost its name", old.id)));
  return id;
}

}  // namespace

std::optional<Error> FindReplayObstacle(const JobView& job, bool has_own_sink) {
  const auto obstacle = [](const char* cause, const char* remedy) {
    return SqlError(sqlstate::kWrongState, cause, remedy);
  };
  if (job.spec == nullptr || !job.record->is_controllable())
    return obstacle("the job has ended, or has not begun", "create a feed with cursor");
  if (job.spec->sink.takes_rows() || job.spec->options.source.is_scan_only()) {
    return obstacle("the job sends a copy of its tables, and no history",
                    "to send rows again, rescan them");
  }
  if (job.spec->options.job.is_leased || job.spec->options.source.takes_over())
    return obstacle("the job's change log keeps no history", "to send rows again, rescan them");
  if (has_own_sink) return std::nullopt;
  if (job.spec->sink.traits().holds_until_flush)
    return obstacle("the files before a marker are final", "replay into another directory");
  if (job.activity.scan) return obstacle("the job is scanning", "let its scan finish first");
  return std::nullopt;
}

Result<int64_t> Replay(const ReplayRequest& request, Jobs& jobs, const Specify& specify,
                       SourceDatabase& database, Budgets& budgets, const std::stop_token& stop) {
  TM_ASSIGN(const JobView job, jobs.View(request.job));
  if (auto obstacle = FindReplayObstacle(job, request.sink_uri.has_value())) return *obstacle;
  TM_ASSIGN(CreateChangefeed feed, ReplayingStatement(job, request));
  TM_ASSIGN(const JobSpec spec, specify(feed));
  TM_TRY(CheckRulesHold(job, spec, database, budgets, stop));
  if (request.sink_uri) {
    if (spec.sink.uri.text != job.spec->sink.uri.text) return jobs.Create(std::move(feed), stop);
    return Error{"that is the job's own sink", "give another, or replay into the same sink"};
  }
  const bool was_running = job.record->state == JobState::kRunning;
  if (was_running) TM_TRY(jobs.Pause(job.id, stop));
  Result<int64_t> id = CreateSuccessor(request, std::move(feed), jobs, database, stop);
  if (!id) {
    if (was_running) TM_TRY(jobs.Resume(job.id, stop));
  } else if (const auto canceled = jobs.Cancel(job.id, stop); !canceled) {
    LogWarning(canceled.error().In(fmt::format("job {} is replaced, but only paused", job.id)));
  }
  return id;
}

}  // namespace tidemark
