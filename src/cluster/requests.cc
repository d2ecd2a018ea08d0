#include "cluster/requests.h"

#include "base/contained.h"
#include "base/grace_stop.h"
#include "base/text.h"
#include "cluster/claimed_state.h"
#include "cluster/keys.h"
#include "cluster/lease.h"
#include "cluster/placement.h"
#include "sql/sqlstate.h"

namespace tidemark::cluster {
namespace {

using namespace std::chrono_literals;
using enum Request::Verb;

constexpr Duration kOwnerTimeout = 3 * Lease::kTimeToLive;

Error OutcomeIsUnknown() {
  Error error = SqlError(sqlstate::kOutcomeUnknown,
                         "the worker that had the statement, or etcd, was lost before its answer",
                         "see in SHOW CHANGEFEED JOBS whether it has taken effect");
  error.retry = Retry::kWithBackoff;
  return error;
}

// A released job has no owner, and no statement changes it, so this worker answers by itself.
Result<Answer> AnswerForReleased(WorkerContext& context, const Request& request,
                                 const std::stop_token& stop) {
  TM_ASSIGN(const auto record, context.cache.RecordOf({request.job, 0}));
  if (record == nullptr) return NoSuchJob(request.job);
  TM_ASSIGN(const auto spec, context.cache.SpecOf(request.job, *record));
  const auto state = MakeMemoryState();
  TM_ASSIGN(const auto job, Job::Open(*spec, *record, *state, context.database, context.budgets,
                                      MakeRemoteShards(context, request.job, nullptr)));
  return ExecuteRequest(context, request, {}, *job, stop);
}

Result<Answer> AwaitAnswer(WorkerContext& context, const std::string& key,
                           const std::string& worker, const std::stop_token& stop) {
  for (uint64_t version = 0; !stop.stop_requested();
       context.replica.AwaitChange(version, 250ms, stop)) {
    version = context.replica.version();
    const bool is_alive = context.replica.Find(keys::Report(worker)).created != 0;
    const Stored stored = context.replica.Find(key);
    if (auto answer = Parse<Answer>(context.codec.Decode(key, stored.value).value_or("")))
      return *answer;
    if (!is_alive || stored.created == 0) return OutcomeIsUnknown();
  }
  return Stopped();
}

Result<Answer> SendToWorker(WorkerContext& context, const Request& request,
                            const std::string& worker, int64_t joined,
                            const std::function<int64_t()>& lease, const std::stop_token& stop) {
  const int64_t held = lease();
  if (held == 0) return Answer{.is_misdirected = true};
  const std::string key = keys::RequestsTo(worker) + RandomHex(16);
  // Stop waiting once this worker loses its lease: without etcd no answer comes, and nothing else
  // would end the wait.
  ChildStop waiting(stop);
  const std::jthread timer([&](const std::stop_token& done) {
    while (Sleep(250ms, done) && lease() == held) {
    }
    waiting.Stop();
  });
  const auto exchange = [&]() -> Result<Answer> {
    auto put = context.etcd.Commit(
        {{keys::Worker(worker), Guard::kCreated, joined}, {key, Guard::kCreated, 0}},
        {{key, context.codec.Encode(key, Serialize(request)), held}}, waiting.token());
    if (!put) return put.error().is_permanent() ? put.error() : OutcomeIsUnknown();
    const int64_t revision = put->is_applied ? put->revision : put->guarded[key].created;
    if (revision == 0) return Answer{.is_misdirected = true};
    if (!context.replica.Await(revision, waiting.token())) return OutcomeIsUnknown();
    return AwaitAnswer(context, key, worker, waiting.token());
  };
  Result<Answer> answer = exchange();
  // Deleting the key also calls off a request that is still being carried out.
  (void)context.etcd.Commit({}, {{key}}, GraceStop(stop, 1s).token());
  if (answer || answer.error().is_permanent()) return answer;
  if (stop.stop_requested()) return Stopped();
  if (request.can_be_repeated()) return Answer{.is_misdirected = true};
  return OutcomeIsUnknown();
}

Result<Answer> SendOnce(WorkerContext& context, const Request& request,
                        const std::function<int64_t()>& lease, const std::stop_token& stop) {
  TM_TRY(context.replica.Sync(stop));
  const auto cluster = context.cache.state();
  const auto job = cluster->jobs.find(request.job);
  const auto claim = cluster->claims.find({request.job, 0});
  if (job != cluster->jobs.end() && job->second.released)
    return AnswerForReleased(context, request, stop);
  if (request.verb != kCreate && claim == cluster->claims.end()) {
    if (job == cluster->jobs.end()) return NoSuchJob(request.job);
    return Answer{.is_misdirected = true};
  }
  const auto worker = cluster->workers.find(request.verb == kCreate ? WorkerForNewJob(*cluster)
                                                                    : claim->second.worker);
  if (worker == cluster->workers.end()) return Answer{.is_misdirected = true};
  return SendToWorker(context, request, worker->first, worker->second.joined, lease, stop);
}

Status ApplyToJob(WorkerContext& context, const Request& request, const AlterChangefeed& alteration,
                  Job& job, Answer& answer, const std::stop_token& stop) {
  switch (request.verb) {
    case kCreate:
      return job.AwaitCreation(stop);
    case kPause:
      return job.Pause(stop);
    case kResume:
      return job.Resume();
    case kCancel: {
      TM_ASSIGN(answer.is_freed, job.Cancel(stop));
      return job.Flush();
    }
    case kAlter:
      TM_TRY(job.Alter(alteration, context.specify, stop));
      answer.description = job.spec()->statement.Description();
      return {};
  }
  return SqlError(sqlstate::kUnsupported, "the job's worker does not know this statement",
                  "upgrade it");
}

}  // namespace

Result<Answer> SendRequest(WorkerContext& context, const Request& request,
                           const std::function<int64_t()>& lease, const std::stop_token& stop) {
  for (const Instant deadline = MonotonicNow() + kOwnerTimeout; MonotonicNow() < deadline;) {
    TM_ASSIGN(Answer answer, SendOnce(context, request, lease, stop));
    if (!answer.is_misdirected) return answer.error ? Result<Answer>(*answer.error) : answer;
    context.replica.AwaitChange(context.replica.version(), 500ms, stop);
  }
  return SqlError(sqlstate::kWrongState, "no worker has taken the job",
                  "see SHOW WORKERS, and start one that has all of the job's shards");
}

Answer ExecuteRequest(WorkerContext& context, const Request& request,
                      const AlterChangefeed& alteration, Job& job, const std::stop_token& stop) {
  Answer answer{.job = request.job};
  const Status done =
      Contained([&] { return ApplyToJob(context, request, alteration, job, answer, stop); });
  // If a stop has cut a wait short, the request's outcome is unknown.
  const bool is_cut_short =
      done ? request.verb == kPause && stop.stop_requested() : done.error().stopped();
  if (!done) answer.error = done.error();
  if (is_cut_short) {
    answer.is_misdirected = request.can_be_repeated();
    answer.error = OutcomeIsUnknown();
  }
  return answer;
}

}  // namespace tidemark::cluster
