#include "cluster/term.h"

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

Status CheckRoomFor(const JobSpec& spec, const Census& census) {
  size_t count = 0;
  for (const auto& [id, job] : census.jobs) {
    if (job.released) continue;
    ++count;
    if (!job.slot.empty() && job.slot == spec.options.source.slot)
      return HoldIsTaken(id, spec.source, job.slot);
  }
  // A job that is not yet saved may want the same slot, or be this one, which is asked for again.
  const auto is_unsaved = [&](const auto& claim) { return !census.jobs.contains(claim.first.job); };
  const bool may_collide = !spec.options.source.slot.empty() || spec.statement.is_declared;
  if (may_collide && std::ranges::any_of(census.claims, is_unsaved)) return Stopped();
  return CheckJobCount(count);
}

// Workers that start together each find the same declared feed missing.
Status CheckIsFirst(const JobSpec& spec, const Census& census, Directory& directory) {
  const std::string text = spec.statement.ToString();
  for (const auto& [id, job] : census.jobs) {
    const auto record = job.released ? nullptr : directory.RecordOf({id, 0}).value_or(nullptr);
    if (record != nullptr && !record->has_ended() && record->statement == text)
      return Error{"another worker has just created it", "", Retry::kWithBackoff};
  }
  return {};
}

// A few at a time, since a transaction takes at most 128 changes.
std::vector<Change> Prunings(const Census& census) {
  const Timestamp cutoff{Timestamp::Now().wall_nanos - Jobs::kEndedJobsKept.count()};
  std::vector<Change> changes;
  for (const auto& [id, job] : census.jobs) {
    if (!job.released || job.finished >= cutoff || changes.size() >= 64) continue;
    changes.insert(changes.end(), {{keys::Records(id)}, {keys::Summary(id)}});
  }
  return changes;
}

}  // namespace

Term::Term(Site& site, const Lease& lease, const std::stop_token& stop)
    : site_(site), lease_(lease), id_(RandomHex(8)), working_(stop, lease.token()) {}

Status Term::Join() {
  const std::string info =
      Serialize(WorkerInfo{site_.address, site_.started, site_.database.shards()});
  TM_ASSIGN(const Outcome joined,
            site_.etcd.Commit(
                {}, {{keys::Worker(id_), info, lease_.id()}, {keys::Report(id_), "", lease_.id()}},
                lease_.token()));
  TM_TRY(site_.replica.Await(joined.revision, lease_.token()));
  LogInfo("joined the cluster as worker {}", id_);
  watchdog_.emplace(site_.database, [this] { return OwnJobs(); });
  return {};
}

void Term::Run() {
  for (bool has_failed = false; !lease_.token().stop_requested();) {
    const uint64_t version = site_.replica.version();
    const Status stepped = Contained([this] { return Step(); });
    if (!std::exchange(has_failed, !stepped) && !stepped && !stepped.error().stopped())
      LogWarning(stepped.error());
    if (stepped && has_left_ && units_.empty() && errands_.empty()) return;
    const auto is_stopping = [](const auto& entry) {
      return entry.second->token().stop_requested();
    };
    const bool is_busy = stepped && (!errands_.empty() || std::ranges::any_of(units_, is_stopping));
    site_.replica.AwaitChange(
        version, is_busy ? 10ms : 250ms,
        working_.token().stop_requested() ? lease_.token() : working_.token());
  }
}

Status Term::Step() {
  if (working_.token().stop_requested() && !has_left_) TM_TRY(Leave());
  if (auto census = site_.directory.census(); census != census_) {
    census_ = std::move(census);
    placement_ = Place(*census_);
  }
  // Each goes on where another fails: an etcd that is full still deletes.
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
  if (site_.compacts && !has_left_ && MonotonicNow() >= compaction_due_) TM_TRY(Compact());
  if (MonotonicNow() >= report_due_) TM_TRY(SendReport());
  return given_up ? taken : given_up;
}

// From here on no work is placed on it, and no request reaches it.
Status Term::Leave() {
  TM_TRY(site_.etcd.Commit({}, {{keys::Worker(id_)}}, lease_.token()));
  TM_TRY(site_.replica.Sync(lease_.token()));
  has_left_ = true;
  return {};
}

bool Term::ShouldStop(UnitId id, const Unit& unit) const {
  const auto claim = census_->claims.find(id);
  if (claim == census_->claims.end() || claim->second.epoch != unit.epoch()) return true;
  if (std::ranges::any_of(errands_,
                          [&](const Errand& errand) { return errand.unit.get() == &unit; }))
    return false;
  const auto place = placement_.find(id);
  // A job that is not yet saved, or that has just been released, ends by itself.
  if (place == placement_.end()) return id.shard > 0 || !unit.is_running();
  return place->second != id_ ||
         (id.shard > 0 && census_->jobs.at(id.job).resumes != unit.resumes());
}

Status Term::GiveUpUnits() {
  for (const auto& [id, unit] : units_) {
    if (unit->token().stop_requested() || !ShouldStop(id, *unit)) continue;
    const auto place = placement_.find(id);
    if (place != placement_.end() && place->second != id_) LogInfo("handing on {}", NameOf(id));
    unit->Stop();
  }
  std::erase_if(units_, [](const auto& entry) {
    const auto& unit = entry.second;
    // An errand or the watchdog that has it could still save.
    return unit->token().stop_requested() && !unit->is_running() && unit.use_count() == 1;
  });
  for (const auto& [id, claim] : census_->claims) {
    if (claim.worker != id_ || units_.contains(id)) continue;
    TM_TRY(site_.etcd.Commit({{keys::Claim(id), Guard::kCreated, claim.epoch}}, {{keys::Claim(id)}},
                             lease_.token()));
  }
  return {};
}

Status Term::TakeUnits() {
  for (const auto& [id, unit] : units_) {
    if (unit->should_open_again() && !unit->token().stop_requested()) (void)unit->Open();
  }
  for (const auto& [id, worker] : placement_) {
    if (worker != id_ || census_->claims.contains(id) || units_.contains(id)) continue;
    const Guard is_wanted{keys::Summary(id.job), Guard::kModified,
                          census_->jobs.at(id.job).revision};
    TM_ASSIGN(const auto unit, Claim(id, {is_wanted}, {}));
    if (unit == nullptr) continue;
    LogInfo("taking {}", NameOf(id));
    if (const Status opened = unit->Open(); !opened) LogWarning(opened.error().In(NameOf(id)));
  }
  return {};
}

// Null if another was quicker. A claim whose success was missed is found later, and given up.
Result<std::shared_ptr<Unit>> Term::Claim(UnitId id, std::vector<Guard> guards,
                                          std::vector<Change> changes) {
  guards.push_back({keys::Claim(id), Guard::kCreated, 0});
  changes.push_back({keys::Claim(id), id_, lease_.id()});
  TM_ASSIGN(const Outcome claimed, site_.etcd.Commit(guards, changes, working_.token()));
  if (!claimed.is_applied) return std::shared_ptr<Unit>();
  TM_TRY(site_.replica.Await(claimed.revision, working_.token()));
  return units_[id] =
             std::make_shared<Unit>(site_, id, claimed.revision, working_.token(), lease_.token());
}

void Term::TakeRequests() {
  for (Errand& errand : errands_) {
    if (!census_->requests.contains(errand.key)) errand.stop.request_stop();
  }
  const std::string prefix = keys::RequestsTo(id_);
  for (const auto& [key, stored] : census_->requests) {
    if (!key.starts_with(prefix) || !seen_requests_.insert(key).second) continue;
    Errand& errand = errands_.emplace_back(key, stored.created);
    const Status begun = Contained([&, &request = stored] { return Begin(request, errand); });
    if (!begun) errand.answer = {.is_misdirected = begun.error().stopped(), .error = begun.error()};
    if (!errand.thread.joinable()) errand.is_done = true;
  }
}

// Stopped means that this is not the worker for it.
Status Term::Begin(const Stored& stored, Errand& errand) {
  if (working_.token().stop_requested()) return Stopped();
  TM_ASSIGN(const std::string text, site_.seal.Open(errand.key, stored.value));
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
  errand.unit = found->second;
  if (errand.unit->job() == nullptr) TM_TRY(errand.unit->Open());
  errand.thread = std::jthread([this, &errand, request = *request, alteration] {
    SetLogContext(JobName(request.job));
    Unit& unit = *errand.unit;
    const std::stop_callback link(unit.token(), [&errand] { errand.stop.request_stop(); });
    std::unique_lock lock(unit.alteration_mutex(), std::defer_lock);
    if (request.verb == kAlter || request.verb == kResume) lock.lock();
    const auto answer = Contained([&]() -> Result<Answer> {
      return CarryOut(site_, request, alteration, *unit.job(), errand.stop.get_token());
    });
    errand.answer = answer ? *answer : Answer{.error = answer.error()};
    errand.is_done = true;
  });
  return {};
}

Result<int64_t> Term::CreateJob(const std::string& statement) {
  TM_ASSIGN(CreateChangefeed parsed, ParseStoredChangefeed(statement));
  TM_ASSIGN(JobSpec spec, site_.specify(std::move(parsed)));
  const Stored last = site_.replica.Find(keys::kLastJob);
  // It has every job up to that one, and the claim fails if another has been created since.
  const auto census = site_.directory.census();
  TM_TRY(CheckRoomFor(spec, *census));
  if (spec.statement.is_declared) TM_TRY(CheckIsFirst(spec, *census, site_.directory));
  const int64_t highest = census->jobs.empty() ? 0 : census->jobs.rbegin()->first;
  const int64_t id = std::max(ParseNumber<int64_t>(last.value).value_or(0), highest) + 1;
  std::vector<Change> changes = Prunings(*census);
  changes.push_back({keys::kLastJob, std::to_string(id)});
  TM_ASSIGN(const auto unit, Claim({id, 0}, {{keys::kLastJob, Guard::kModified, last.modified}},
                                   std::move(changes)));
  if (unit == nullptr) return Stopped();
  TM_TRY(unit->Create(std::move(spec)));
  return id;
}

// The report goes first, so that a listing after the statement shows what it has done.
Status Term::SendAnswers() {
  for (auto errand = errands_.begin(); errand != errands_.end();) {
    if (!errand->is_done) {
      ++errand;
      continue;
    }
    watchdog_->Wake();
    TM_TRY(SendReport());
    const Change answer{errand->key, site_.seal.Close(errand->key, Serialize(errand->answer)),
                        Change::kSameLease};
    TM_TRY(site_.etcd.Commit({{errand->key, Guard::kCreated, errand->created}}, {answer},
                             lease_.token()));
    errand = errands_.erase(errand);
  }
  return {};
}

Status Term::SendReport() {
  report_due_ = MonotonicNow() + kReportInterval;
  Report report;
  for (const auto& [id, unit] : units_) report[id.ToString()] = unit->activity();
  const std::string key = keys::Report(id_);
  std::string text = Serialize(report);
  // An earlier one that was delayed may have overwritten the last.
  if (text == report_ && site_.replica.Find(key).modified <= report_revision_) return {};
  TM_ASSIGN(
      const Outcome put,
      site_.etcd.Commit({}, {{key, site_.seal.Close(key, text), lease_.id()}}, lease_.token()));
  report_ = std::move(text);
  report_revision_ = put.revision;
  return {};
}

// Every checkpoint is a revision, and a stock etcd keeps them all. One key has the time at which it
// was written. Once that is old enough, the history before its revision goes.
Status Term::Compact() {
  compaction_due_ = MonotonicNow() + kCompactionInterval;
  const Stored mark = site_.replica.Find(keys::kCompaction);
  const int64_t now = Timestamp::Now().wall_nanos;
  if (Duration(now - ParseNumber<int64_t>(mark.value).value_or(0)) < kHistoryKept) return {};
  if (mark.modified != 0) {
    const Status compacted = site_.etcd.Compact(mark.modified, working_.token());
    if (!compacted && compacted.error().lasting()) compaction_due_ += kHistoryKept;
    if (!compacted) return compacted.error().In("cannot compact etcd's history");
  }
  TM_TRY(site_.etcd.Commit({{keys::kCompaction, Guard::kModified, mark.modified}},
                           {{keys::kCompaction, std::to_string(now)}}, working_.token()));
  return {};
}

JobsById Term::OwnJobs() {
  const std::lock_guard lock(mutex_);
  return jobs_;
}

}  // namespace tidemark::cluster
