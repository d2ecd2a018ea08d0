#include "job/scheduler.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>
#include <utility>

#include "base/contained.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace tidemark {
namespace {

Result<std::set<int64_t>> SavedJobs(const std::string& directory) {
  std::set<int64_t> ids;
  std::error_code problem;
  for (std::filesystem::directory_iterator file(directory, problem), end; file != end;
       file.increment(problem)) {
    const std::filesystem::path& path = file->path();
    const auto name = path.extension() == kIdentitySuffix ? path.stem() : path.filename();
    if (const int64_t id = ParseNumber<int64_t>(name.native()).value_or(0); id > 0) ids.insert(id);
  }
  if (problem) return SystemError("cannot list " + directory, problem.value());
  return ids;
}

}  // namespace

int64_t FindUnreleasedJob(const std::string& directory) {
  for (const int64_t id : SavedJobs(directory).value_or(std::set<int64_t>())) {
    const auto record =
        MakeFileState(fmt::format("{}/{}", directory, id))->Load().value_or(std::nullopt);
    if (!record || !record->released) return id;
  }
  return 0;
}

Timestamp NewestFrontier(const std::string& directory, std::string_view source) {
  Timestamp newest;
  for (const int64_t id : SavedJobs(directory).value_or(std::set<int64_t>())) {
    const auto record =
        MakeFileState(fmt::format("{}/{}", directory, id))->Load().value_or(std::nullopt);
    if (!record || record->released || record->source != source) continue;
    newest = std::max(newest, record->checkpoint.frontier);
  }
  return newest;
}

Scheduler::Scheduler(std::string directory, std::string address, SourceDatabase& database,
                     Budgets& budgets, Specify specify, const std::stop_token& stop)
    : directory_(std::move(directory)),
      address_(std::move(address)),
      database_(database),
      budgets_(budgets),
      specify_(std::move(specify)),
      stop_(stop) {}

Status Scheduler::Load() {
  TM_TRY(CreateDirectories(directory_, 0700));
  const std::lock_guard lock(mutex_);
  TM_ASSIGN(const std::set<int64_t> ids, SavedJobs(directory_));
  for (const int64_t id : ids) {
    // Too few shards are a mistake in the flags, so refuse to start. Otherwise the job would only
    // be listed as failed.
    const auto record = NewEntry(id)->state->Load().value_or(std::nullopt);
    if (const Status fits = record ? CheckShardCount(*record, database_) : Status(); !fits)
      return fits.error().In(JobName(id));
    entries_[id] = LoadEntry(id);
    last_id_ = std::max(last_id_, id);
  }

  Prune();
  return {};
}

Status Scheduler::Start() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : entries_) TM_TRY(Launch(id, *entry));
  watchdog_.emplace(database_, [this] { return Unreleased(); });
  return {};
}

Scheduler::EntryPtr Scheduler::NewEntry(int64_t id) const {
  auto entry = std::make_shared<Entry>();
  entry->state = MakeFeedState(PathOf(id));
  return entry;
}

Scheduler::EntryPtr Scheduler::LoadEntry(int64_t id) {
  EntryPtr entry = NewEntry(id);
  entry->job = OpenSaved(id, *entry->state);
  if (!entry->job) {
    entry->job.error().remedy = fmt::format(
        "restore that file, or use the Tidemark that wrote it, and run RESUME JOB {0}; or remove "
        "it, and run CANCEL JOB {0}",
        id);
    LogWarning(entry->job.error().In(JobName(id)));
  }
  return entry;
}

Result<std::shared_ptr<Job>> Scheduler::OpenSaved(int64_t id, StateStore& state) {
  TM_ASSIGN(std::optional<JobRecord> record, state.Load());
  if (!record) return Error{"its file is gone"};
  TM_ASSIGN(CreateChangefeed statement, ParseStoredChangefeed(record->statement));
  TM_ASSIGN(JobSpec spec, specify_(std::move(statement)));
  TM_ASSIGN(auto job, Open(id, std::move(spec), record, state));
  // A checkpoint that the source cannot read fails the job's next attempt, which reports it.
  (void)job->KeepHistory(id);
  return job;
}

Result<std::shared_ptr<Job>> Scheduler::Open(int64_t id, JobSpec spec,
                                             const std::optional<JobRecord>& saved,
                                             StateStore& state) {
  TM_ASSIGN(auto group, MakeLocalShards(PathOf(id), database_, budgets_));
  return Job::Open(std::move(spec), saved, state, database_, budgets_, std::move(group));
}

Status Scheduler::Launch(int64_t id, Entry& entry) {
  if (!entry.job || (*entry.job)->record()->released) return {};
  return Contained([&] {
    entry.is_serving = true;
    entry.thread = std::jthread([id, &entry, stop = stop_.token()] {
      SetLogContext(JobName(id));
      (*entry.job)->Serve(id, stop);
      entry.is_serving = false;
    });
    return Status();
  });
}

Result<int64_t> Scheduler::Create(CreateChangefeed statement, const std::stop_token& stop) {
  TM_ASSIGN(JobSpec spec, specify_(std::move(statement)));
  std::unique_lock lock(mutex_);
  Prune();
  const int64_t id = last_id_ + 1;
  const EntryPtr entry = NewEntry(id);
  TM_ASSIGN(const auto job, Open(id, std::move(spec), {}, *entry->state));
  entry->job = job;
  TM_TRY(CheckRoomFor(*job));
  TM_TRY(Launch(id, *entry));
  entries_[last_id_ = id] = entry;
  lock.unlock();

  const ChildStop either(stop, stop_.token());
  TM_TRY(job->AwaitCreation(either.token()));
  if (watchdog_) watchdog_->Wake();
  return id;
}

Status Scheduler::CheckRoomFor(const Job& job) const {
  const std::string hold = job.hold();
  const auto spec = job.spec();
  const std::string& name = spec->options.job.name;
  size_t count = 0;
  for (const auto& [id, entry] : entries_) {
    if (!entry->job || (*entry->job)->record()->released) continue;
    ++count;
    const Job& other = **entry->job;
    const bool is_live = !other.record()->has_ended();
    if (is_live && !name.empty() &&
        (other.spec()->options.job.name == name || entry->next_name == name)) {
      return NameIsTaken(id, name);
    }
    if (is_live && spec->SharesOutputWith(*other.spec())) {
      return Error{fmt::format("job {} writes to the same directory", id),
                   fmt::format("give this one a directory of its own, or run CANCEL JOB {}", id)};
    }
    if (!hold.empty() && other.hold() == hold) return HoldIsTaken(id, spec->source, hold);
  }
  return CheckJobCount(count);
}

void Scheduler::Prune() {
  const Timestamp cutoff{Timestamp::Now().wall_nanos - kEndedJobsKept.count()};
  // The newest job is kept, since its file keeps the ids from starting over.
  bool is_newest = true;
  std::vector<int64_t> removed;
  for (auto place = entries_.rbegin(); place != entries_.rend(); ++place) {
    Entry& entry = *place->second;
    if (!entry.job || entry.is_serving) continue;
    if (entry.thread.joinable()) entry.thread.join();
    const auto record = (*entry.job)->record();
    if (record->is_gone() || (!std::exchange(is_newest, false) && record->released &&
                              record->finished < cutoff && entry.state->Remove())) {
      removed.push_back(place->first);
    }
  }
  for (const int64_t id : removed) entries_.erase(id);
}

Result<Scheduler::EntryPtr> Scheduler::Find(int64_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found != entries_.end() &&
      !(found->second->job && (*found->second->job)->record()->is_gone())) {
    return found->second;
  }
  return NoSuchJob(id);
}

template <typename Action>
auto Scheduler::Control(int64_t id, Action action) -> decltype(action(std::declval<Job&>())) {
  TM_ASSIGN(const EntryPtr entry, Find(id));
  if (!entry->job) return entry->job.error();
  const std::string context = LogContext();
  SetLogContext(JobName(id));
  auto outcome = action(**entry->job);
  SetLogContext(context);
  return outcome;
}

Status Scheduler::Pause(int64_t id, const std::stop_token& stop) {
  return Control(id, [&](Job& job) { return job.Pause(stop); });
}

Status Scheduler::Resume(int64_t id, const std::stop_token& /*stop*/) {
  std::unique_lock lock(mutex_);
  if (const auto found = entries_.find(id); found != entries_.end() && !found->second->job) {
    EntryPtr entry = LoadEntry(id);
    TM_TRY(Launch(id, *entry));
    found->second = std::move(entry);
  }
  lock.unlock();
  return Control(id, [](Job& job) { return job.Resume(); });
}

Result<bool> Scheduler::Cancel(int64_t id, const std::stop_token& stop) {
  TM_ASSIGN(const EntryPtr entry, Find(id));
  if (entry->job) return Control(id, [&](Job& job) { return job.Cancel(stop); });
  if (std::error_code ignored; std::filesystem::exists(PathOf(id), ignored))
    return entry->job.error();
  // The job's file is gone. Drop what its identity file names, and remove the job from the listing.
  TM_ASSIGN(const auto identity, ReadIdentityFile(PathOf(id)));
  TM_ASSIGN(const auto group, MakeLocalShards(PathOf(id), database_, budgets_));
  if (identity) {
    TM_TRY(CheckShardCount(*identity, database_));
    TM_TRY(DropAtShards(database_, *identity, group.get(), true, false, stop));
  }
  TM_TRY(group->Remove());
  TM_TRY(NewEntry(id)->state->Remove());
  const std::lock_guard lock(mutex_);
  entries_.erase(id);
  return identity.has_value();
}

Result<std::string> Scheduler::Alter(int64_t id, const AlterChangefeed& alteration,
                                     const std::stop_token& stop) {
  const auto alter = [&](Job& job) -> Result<std::string> {
    TM_TRY(job.Alter(alteration, specify_, stop));
    return job.spec()->statement.Description();
  };
  const std::string name = alteration.NewName();
  if (name.empty()) return Control(id, alter);
  TM_ASSIGN(const EntryPtr entry, Find(id));
  const auto reserve = [&](std::string next_name) {
    const std::lock_guard lock(mutex_);
    entry->next_name = std::move(next_name);
  };
  const std::lock_guard one_at_a_time(renaming_mutex_);
  reserve(name);
  const Status is_free = CheckNameIsFree(name, id);
  Result<std::string> description = is_free ? Control(id, alter) : is_free.error();
  reserve("");
  return description;
}

JobView Scheduler::ViewOf(int64_t id, const Entry& entry) {
  JobView view = entry.job ? (*entry.job)->View() : JobView::Unreadable(entry.job.error());
  view.id = id;
  return view;
}

Result<std::vector<JobView>> Scheduler::List() {
  std::unique_lock lock(mutex_);
  const auto entries = entries_;
  lock.unlock();
  std::vector<JobView> views;
  for (const auto& [id, entry] : entries) {
    if (JobView view = ViewOf(id, *entry); !view.record->is_gone())
      views.push_back(std::move(view));
  }
  return views;
}

Result<JobView> Scheduler::View(int64_t id) {
  TM_ASSIGN(const EntryPtr entry, Find(id));
  return ViewOf(id, *entry);
}

Result<std::vector<WorkerView>> Scheduler::Workers() {
  WorkerView self{.id = "local", .address = address_, .started = started_};
  for (const auto& [id, job] : Unreleased()) {
    const auto record = job->record();
    self.jobs.push_back(id);
    for (uint32_t shard = 0; record->state == JobState::kRunning && shard < record->shards;
         ++shard) {
      self.running.push_back({id, shard});
    }
  }
  return std::vector{self};
}

JobsById Scheduler::Unreleased() {
  const std::lock_guard lock(mutex_);
  JobsById jobs;
  for (const auto& [id, entry] : entries_) {
    if (!entry->job || !(*entry->job)->needs_watching()) continue;
    jobs[id] = {entry, entry->job->get()};  // Keeps the entry alive, which owns the job's store.
  }
  return jobs;
}

}  // namespace tidemark
