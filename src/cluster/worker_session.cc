#include "cluster/worker_session.h"

#include <algorithm>

#include "base/contained.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/keys.h"
#include "cluster/requests.h"

namespace tidemark::cluster {
namespace {

using namespace std::chrono_literals;
using enum Request::Verb;

constexpr Duration kReportInterval = 1s;
constexpr Duration kCompactionInterval = 1min;
constexpr Duration kHistoryKept = 1h;

std::string NameOf(UnitId unit) {
  return unit.shard == 0 ? JobName(unit.job)
                         : fmt::format("shard {} of {}", unit.shard, JobName(unit.job));
}

Status CheckRoomFor(const JobSpec& spec, const ClusterState& cluster) {
  size_t count = 0;
  for (const auto& [id, job] : cluster.jobs) {
    if (job.released) continue;
    ++count;
    if (!job.slot.empty() && job.slot == spec.options.source.slot)
      return HoldIsTaken(id, spec.source, job.slot);
  }
  // A claimed job that is not yet saved may want the same slot or name, or may be this same
  // declared feed. Stopped makes the sender ask again.
  const auto is_unsaved = [&](const auto& claim) {
    return !cluster.jobs.contains(claim.first.job);
  };
  const bool may_collide = spec.options.source.takes_over() || !spec.options.job.name.empty() ||
                           spec.statement.is_declared;
  if (may_collide && std::ranges::any_of(cluster.claims, is_unsaved)) return Stopped();
  return CheckJobCount(count);
}

// Refuses a name that is taken, and a declared feed that already has a job. Workers that start
// together each find the same feed missing.
Status CheckIsFirst(const JobSpec& spec, const ClusterState& cluster, ClusterCache& cache) {
  const std::string& name = spec.options.job.name;
  if (name.empty() && !spec.statement.is_declared) return {};
  const std::string text = spec.statement.ToString();
  for (const auto& [id, job] : cluster.jobs) {
    const auto record = job.released ? nullptr : cache.RecordOf({id, 0}).value_or(nullptr);
    if (record == nullptr || record->has_ended()) continue;
    if (spec.statement.is_declared && record->statement == text)
      return Error{"another worker has just created it", "", Retry::kWithBackoff};
    const auto other = name.empty() ? nullptr : cache.SpecOf(id, *record).value_or(nullptr);
    if (other != nullptr && other->options.job.name == name) return NameIsTaken(id, name);
  }
  return {};
}

// Returns the deletions of jobs that ended long ago. Takes only a few at a time, since a
// transaction has at most 128 changes.
std::vector<Change> ExpiredJobDeletions(const ClusterState& cluster) {
  const Timestamp cutoff{Timestamp::Now().wall_nanos - Jobs::kEndedJobsKept.count()};
  std::vector<Change> changes;
  for (const auto& [id, job] : cluster.jobs) {
    if (!job.released || job.finished >= cutoff || changes.size() >= 64) continue;
    changes.insert(changes.end(), {{keys::Records(id)}, {keys::Summary(id)}});
  }
  return changes;
}

}  // namespace

WorkerSession::WorkerSession(WorkerContext& context, const Lease& lease,
                             const std::stop_token& stop)
    : context_(context), lease_(lease), id_(RandomHex(8)), working_(stop, lease.token()) {}

Status WorkerSession::Join() {
  const std::string info =
      Serialize(WorkerInfo{context_.address, context_.started, context_.database.shards()});
  TM_ASSIGN(const Outcome joined,
            context_.etcd.Commit(
                {}, {{keys::Worker(id_), info, lease_.id()}, {keys::Report(id_), "", lease_.id()}},
                lease_.token()));
  TM_TRY(context_.replica.Await(joined.revision, lease_.token()));
  LogInfo("joined the cluster as worker {}", id_);
  watchdog_.emplace(context_.database, [this] { return OwnJobs(); });
  return {};
}

void WorkerSession::Run() {
  for (bool has_failed = false; !lease_.token().stop_requested();) {
    const uint64_t version = context_.replica.version();
    const Status stepped = Contained([this] { return Step(); });
    if (!std::exchange(has_failed, !stepped) && !stepped && !stepped.error().stopped())
      LogWarning(stepped.error());
    if (stepped && has_left_ && units_.empty() && pending_.empty()) return;
    const auto is_stopping = [](const auto& entry) {
      return entry.second->token().stop_requested();
    };
    const bool is_busy = stepped && (!pending_.empty() || std::ranges::any_of(units_, is_stopping));
    context_.replica.AwaitChange(
        version, is_busy ? 10ms : 250ms,
        working_.token().stop_requested() ? lease_.token() : working_.token());
  }
}

Status WorkerSession::Step() {
  if (working_.token().stop_requested() && !has_left_) TM_TRY(Leave());
  if (auto cluster = context_.cache.state(); cluster != cluster_) {
    cluster_ = std::move(cluster);
    placement_ = Place(*cluster_);
  }
  // Each step runs even if an earlier one has failed, since an etcd that is full still deletes.
  const Status given_up = GiveUpUnits();
  const Status taken = has_left_ ? Status() : TakeUnits();
  TakeRequests();
  std::unique_lock lock(mutex_);
  jobs_.clear();
  for (const auto& [id, unit] : units_) {
    if (unit->job() != nullptr && !unit->token().stop_requested())
      jobs_[id.job] = {unit, unit->job().get()};
  }
  lock.unlock();
  TM_TRY(SendAnswers());
  if (context_.compacts && !has_left_ && MonotonicNow() >= compaction_due_) TM_TRY(Compact());
  if (MonotonicNow() >= report_due_) TM_TRY(SendReport());
  return given_up ? taken : given_up;
}

// Deletes this worker's key, so that no more work is placed on it and no request reaches it.
Status WorkerSession::Leave() {
  TM_TRY(context_.etcd.Commit({}, {{keys::Worker(id_)}}, lease_.token()));
  TM_TRY(context_.replica.Sync(lease_.token()));
  has_left_ = true;
  return {};
}

bool WorkerSession::ShouldStop(UnitId id, const Unit& unit) const {
  const auto claim = cluster_->claims.find(id);
  if (claim == cluster_->claims.end() || claim->second.fencing_token != unit.fencing_token())
    return true;
  if (std::ranges::any_of(
          pending_, [&](const PendingRequest& pending) { return pending.unit.get() == &unit; }))
    return false;
  const auto place = placement_.find(id);
  // A job that is not yet saved, or that has just been released, ends by itself.
  if (place == placement_.end()) return id.shard > 0 || !unit.is_running();
  return place->second != id_ ||
         (id.shard > 0 && cluster_->jobs.at(id.job).resumes != unit.resumes());
}

Status WorkerSession::GiveUpUnits() {
  for (const auto& [id, unit] : units_) {
    if (unit->token().stop_requested() || !ShouldStop(id, *unit)) continue;
    const auto place = placement_.find(id);
    if (place != placement_.end() && place->second != id_) LogInfo("handing on {}", NameOf(id));
    unit->Stop();
  }
  std::erase_if(units_, [](const auto& entry) {
    const auto& unit = entry.second;
    // A PendingRequest or the watchdog that still points to the unit could save its record.
    return unit->token().stop_requested() && !unit->is_running() && unit.use_count() == 1;
  });
  for (const auto& [id, claim] : cluster_->claims) {
    if (claim.worker != id_ || units_.contains(id)) continue;
    TM_TRY(context_.etcd.Commit({{keys::Claim(id), Guard::kCreated, claim.fencing_token}},
                                {{keys::Claim(id)}}, lease_.token()));
  }
  return {};
}

Status WorkerSession::TakeUnits() {
  for (const auto& [id, unit] : units_) {
    if (unit->should_open_again() && !unit->token().stop_requested()) (void)unit->Open();
  }
  for (const auto& [id, worker] : placement_) {
    if (worker != id_ || cluster_->claims.contains(id) || units_.contains(id)) continue;
    const Guard is_wanted{keys::Summary(id.job), Guard::kModified,
                          cluster_->jobs.at(id.job).revision};
    TM_ASSIGN(const auto unit, Claim(id, {is_wanted}, {}));
    if (unit == nullptr) continue;
    LogInfo("taking {}", NameOf(id));
    if (const Status opened = unit->Open(); !opened) LogWarning(opened.error().In(NameOf(id)));
  }
  return {};
}

// Returns null if another worker was quicker. If the claim succeeds but etcd's answer is lost,
// GiveUpUnits later finds the claim and deletes it.
Result<std::shared_ptr<Unit>> WorkerSession::Claim(UnitId id, std::vector<Guard> guards,
                                                   std::vector<Change> changes) {
  guards.push_back({keys::Claim(id), Guard::kCreated, 0});
  changes.push_back({keys::Claim(id), id_, lease_.id()});
  TM_ASSIGN(const Outcome claimed, context_.etcd.Commit(guards, changes, working_.token()));
  if (!claimed.is_applied) return std::shared_ptr<Unit>();
  TM_TRY(context_.replica.Await(claimed.revision, working_.token()));
  return units_[id] = std::make_shared<Unit>(context_, id, claimed.revision, working_.token(),
                                             lease_.token());
}

void WorkerSession::TakeRequests() {
  for (PendingRequest& pending : pending_) {
    if (!cluster_->requests.contains(pending.key)) pending.stop.request_stop();
  }
  std::erase_if(seen_requests_,
                [&](const std::string& key) { return !cluster_->requests.contains(key); });
  const std::string prefix = keys::RequestsTo(id_);
  for (const auto& [key, stored] : cluster_->requests) {
    if (!key.starts_with(prefix) || !seen_requests_.insert(key).second) continue;
    PendingRequest& pending = pending_.emplace_back(key, stored.created);
    const Status begun = Contained([&, &request = stored] { return Begin(request, pending); });
    if (!begun)
      pending.answer = {.is_misdirected = begun.error().stopped(), .error = begun.error()};
    if (!pending.thread.joinable()) pending.is_done = true;
  }
}

// Starts to carry out a request. Returns Stopped if the sender should find a worker again.
Status WorkerSession::Begin(const Stored& stored, PendingRequest& pending) {
  if (working_.token().stop_requested()) return Stopped();
  TM_ASSIGN(const std::string text, context_.codec.Decode(pending.key, stored.value));
  std::optional<Request> request = Parse<Request>(text);
  if (!request) return Error{"the job's worker cannot read the statement", "upgrade it"};
  AlterChangefeed alteration;
  if (request->verb == kAlter) {
    TM_ASSIGN(alteration, ParseAlterChangefeed(request->statement));
  } else if (request->verb == kCreate) {
    TM_ASSIGN(request->job, CreateJob(request->statement));
  }
  const auto found = units_.find({request->job, 0});
  if (found == units_.end() || found->second->token().stop_requested()) return Stopped();
  pending.unit = found->second;
  if (pending.unit->job() == nullptr) TM_TRY(pending.unit->Open());
  pending.thread = std::jthread([this, &pending, request = *request, alteration] {
    SetLogContext(JobName(request.job));
    Unit& unit = *pending.unit;
    const std::stop_callback link(unit.token(), [&pending] { pending.stop.request_stop(); });
    std::unique_lock lock(unit.alteration_mutex(), std::defer_lock);
    if (request.verb == kAlter || request.verb == kResume) lock.lock();
    const auto answer = Contained([&]() -> Result<Answer> {
      return ExecuteRequest(context_, request, alteration, *unit.job(), pending.stop.get_token());
    });
    pending.answer = answer ? *answer : Answer{.error = answer.error()};
    pending.is_done = true;
  });
  return {};
}

Result<int64_t> WorkerSession::CreateJob(const std::string& statement) {
  TM_ASSIGN(CreateChangefeed parsed, ParseStoredChangefeed(statement));
  TM_ASSIGN(JobSpec spec, context_.specify(std::move(parsed)));
  const Stored last = context_.replica.Find(keys::kLastJob);
  // This state has every job up to `last`, and the claim fails if another has been created since.
  const auto cluster = context_.cache.state();
  TM_TRY(CheckRoomFor(spec, *cluster));
  TM_TRY(CheckIsFirst(spec, *cluster, context_.cache));
  const int64_t highest = cluster->jobs.empty() ? 0 : cluster->jobs.rbegin()->first;
  const int64_t id = std::max(ParseNumber<int64_t>(last.value).value_or(0), highest) + 1;
  std::vector<Change> changes = ExpiredJobDeletions(*cluster);
  changes.push_back({keys::kLastJob, std::to_string(id)});
  TM_ASSIGN(const auto unit, Claim({id, 0}, {{keys::kLastJob, Guard::kModified, last.modified}},
                                   std::move(changes)));
  if (unit == nullptr) return Stopped();
  TM_TRY(unit->Create(std::move(spec)));
  return id;
}

// The report goes first, so that a listing after the statement shows what it has done.
Status WorkerSession::SendAnswers() {
  for (auto pending = pending_.begin(); pending != pending_.end();) {
    if (!pending->is_done) {
      ++pending;
      continue;
    }
    watchdog_->Wake();
    TM_TRY(SendReport());
    const Change answer{pending->key,
                        context_.codec.Encode(pending->key, Serialize(pending->answer)),
                        Change::kSameLease};
    TM_TRY(context_.etcd.Commit({{pending->key, Guard::kCreated, pending->created}}, {answer},
                                lease_.token()));
    pending = pending_.erase(pending);
  }
  return {};
}

Status WorkerSession::SendReport() {
  report_due_ = MonotonicNow() + kReportInterval;
  Report report;
  for (const auto& [id, unit] : units_) report[id.ToString()] = unit->activity();
  const std::string key = keys::Report(id_);
  std::string text = Serialize(report);
  // Send even an unchanged report if a delayed earlier write may have overwritten it.
  if (text == report_ && context_.replica.Find(key).modified <= report_revision_) return {};
  TM_ASSIGN(const Outcome put,
            context_.etcd.Commit({}, {{key, context_.codec.Encode(key, text), lease_.id()}},
                                 lease_.token()));
  report_ = std::move(text);
  report_revision_ = put.revision;
  return {};
}

// Compacts etcd's history, since every checkpoint is a revision and a stock etcd keeps them all.
// The key `compaction` holds the time at which it was written. Once that time is old enough, the
// history before the key's revision is removed.
Status WorkerSession::Compact() {
  compaction_due_ = MonotonicNow() + kCompactionInterval;
  const Stored mark = context_.replica.Find(keys::kCompaction);
  const int64_t now = Timestamp::Now().wall_nanos;
  if (Duration(now - ParseNumber<int64_t>(mark.value).value_or(0)) < kHistoryKept) return {};
  if (mark.modified != 0) {
    const Status compacted = context_.etcd.Compact(mark.modified, working_.token());
    if (!compacted && compacted.error().is_permanent()) compaction_due_ += kHistoryKept;
    if (!compacted) return compacted.error().In("cannot compact etcd's history");
  }
  TM_TRY(context_.etcd.Commit({{keys::kCompaction, Guard::kModified, mark.modified}},
                              {{keys::kCompaction, std::to_string(now)}}, working_.token()));
  return {};
}

JobsById WorkerSession::OwnJobs() {
  const std::lock_guard lock(mutex_);
  return jobs_;
}

}  // namespace tidemark::cluster
