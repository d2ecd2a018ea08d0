#include "cluster/requests.h"

#include <fmt/core.h>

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

constexpr Duration kOwnerPatience = 3 * Lease::kTimeToLive;

Error OutcomeIsUnknown() {
  Error error = SqlError(sqlstate::kOutcomeUnknown,
                         "the worker that had the statement, or etcd, was lost before its answer",
                         "see in SHOW CHANGEFEED JOBS whether it has taken effect");
  error.retry = Retry::kWithBackoff;
  return error;
}

// Such a job has no owner, and no statement changes it.
Result<Answer> AskOfReleased(Site& site, const Request& request, const std::stop_token& stop) {
  TM_ASSIGN(const auto record, site.directory.RecordOf({request.job, 0}));
  if (record == nullptr) return NoSuchJob(request.job);
  TM_ASSIGN(const auto spec, site.directory.SpecOf(request.job, *record));
  const auto state = MakeMemoryState();
  TM_ASSIGN(const auto job, Job::Open(*spec, *record, *state, site.database, site.budgets,
                                      MakeRemoteShards(site, request.job, nullptr)));
  return CarryOut(site, request, {}, *job, stop);
}

Result<Answer> AwaitAnswer(Site& site, const std::string& key, const std::string& worker,
                           const std::stop_token& stop) {
  for (uint64_t version = 0; !stop.stop_requested();
       site.replica.AwaitChange(version, 250ms, stop)) {
    version = site.replica.version();
    const bool is_alive = site.replica.Find(keys::Report(worker)).created != 0;
    const Stored stored = site.replica.Find(key);
    if (auto answer = Parse<Answer>(site.seal.Open(key, stored.value).value_or(""))) return *answer;
    if (!is_alive || stored.created == 0) return OutcomeIsUnknown();
  }
  return Stopped();
}

Result<Answer> AskWorker(Site& site, const Request& request, const std::string& worker,
                         int64_t joined, const std::function<int64_t()>& lease,
                         const std::stop_token& stop) {
  const int64_t held = lease();
  if (held == 0) return Answer{.is_misdirected = true};
  const std::string key = keys::RequestsTo(worker) + RandomHex(16);
  // Without etcd no answer comes, and nothing else would end the wait.
  ChildStop waiting(stop);
  const std::jthread timer([&](const std::stop_token& done) {
    while (Sleep(250ms, done) && lease() == held) {
    }
    waiting.Stop();
  });
  const auto exchange = [&]() -> Result<Answer> {
    auto put = site.etcd.Commit(
        {{keys::Worker(worker), Guard::kCreated, joined}, {key, Guard::kCreated, 0}},
        {{key, site.seal.Close(key, Serialize(request)), held}}, waiting.token());
    if (!put) return put.error().lasting() ? put.error() : OutcomeIsUnknown();
    const int64_t revision = put->is_applied ? put->revision : put->guarded[key].created;
    if (revision == 0) return Answer{.is_misdirected = true};
    if (!site.replica.Await(revision, waiting.token())) return OutcomeIsUnknown();
    return AwaitAnswer(site, key, worker, waiting.token());
  };
  Result<Answer> answer = exchange();
  // This also calls off a request that is under way.
  (void)site.etcd.Commit({}, {{key}}, GraceStop(stop, 1s).token());
  if (answer || answer.error().lasting()) return answer;
  if (stop.stop_requested()) return Stopped();
  if (request.can_be_repeated()) return Answer{.is_misdirected = true};
  return OutcomeIsUnknown();
}

Result<Answer> AskOnce(Site& site, const Request& request, const std::function<int64_t()>& lease,
                       const std::stop_token& stop) {
  TM_TRY(site.replica.Sync(stop));
  const auto census = site.directory.census();
  const auto job = census->jobs.find(request.job);
  const auto claim = census->claims.find({request.job, 0});
  if (job != census->jobs.end() && job->second.released) return AskOfReleased(site, request, stop);
  if (request.verb != kCreate && claim == census->claims.end()) {
    if (job == census->jobs.end()) return NoSuchJob(request.job);
    return Answer{.is_misdirected = true};
  }
  const auto worker = census->workers.find(request.verb == kCreate ? WorkerForNewJob(*census)
                                                                   : claim->second.worker);
  if (worker == census->workers.end()) return Answer{.is_misdirected = true};
  return AskWorker(site, request, worker->first, worker->second.joined, lease, stop);
}

Status Act(Site& site, const Request& request, const AlterChangefeed& alteration, Job& job,
           Answer& answer, const std::stop_token& stop) {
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
      TM_TRY(job.Alter(alteration, site.specify, stop));
      answer.description = job.View().spec->statement.Description();
      return {};
  }
  return SqlError(sqlstate::kUnsupported, "the job's worker does not know this statement",
                  "upgrade it");
}

}  // namespace

Result<Answer> Ask(Site& site, const Request& request, const std::function<int64_t()>& lease,
                   const std::stop_token& stop) {
  for (const Instant deadline = MonotonicNow() + kOwnerPatience; MonotonicNow() < deadline;) {
    TM_ASSIGN(Answer answer, AskOnce(site, request, lease, stop));
    if (!answer.is_misdirected) return answer.error ? Result<Answer>(*answer.error) : answer;
    site.replica.AwaitChange(site.replica.version(), 500ms, stop);
  }
  return SqlError(sqlstate::kWrongState, "no worker has taken the job",
                  "see SHOW WORKERS, and start one that has all of the job's shards");
}

Answer CarryOut(Site& site, const Request& request, const AlterChangefeed& alteration, Job& job,
                const std::stop_token& stop) {
  Answer answer{.job = request.job};
  const Status done = Contained([&] { return Act(site, request, alteration, job, answer, stop); });
  // A wait that was cut short proves nothing.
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
