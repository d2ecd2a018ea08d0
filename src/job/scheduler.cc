#include "job/scheduler.h"

#include <filesystem>
#include <future>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace tidemark {
namespace {

// The statement is kept beside the record, which holds no secret.
constexpr std::string_view kStatementFile = "/statement";
constexpr std::string_view kStatementHeader = "-- tidemark-job 1\n";

Result<CreateChangefeed> ReadStatement(const std::string& path) {
  TM_ASSIGN(const auto stored, ReadFile(path));
  if (stored && stored->starts_with(kStatementHeader)) return ParseCreateChangefeed(*stored);
  return Error{path + " is missing or damaged, or a newer Tidemark wrote it",
               "restore it, or use that Tidemark"};
}

}  // namespace

Result<std::set<std::string>> Scheduler::ResumeAll() {
  TM_TRY(CreateDirectories(directory_, 0700));
  std::set<int64_t> saved;
  std::error_code problem;
  for (std::filesystem::directory_iterator entry(directory_, problem), end; entry != end;
       entry.increment(problem)) {
    if (const auto id = ParseNumber<int64_t>(entry->path().filename().native())) saved.insert(*id);
  }
  if (problem) return SystemError("cannot list " + directory_, problem.value());

  std::set<std::string> unfinished;
  for (const int64_t number : saved) {
    const std::string id = std::to_string(last_id_ = number);
    const Result<bool> resumed = Resume(id);
    if (!resumed) LogWarning(resumed.error().In(fmt::format("job {} cannot resume", id)));
    if (resumed.value_or(true)) unfinished.insert(id);
  }
  return unfinished;
}

Result<bool> Scheduler::Resume(const std::string& id) {
  TM_ASSIGN(std::shared_ptr<StateStore> state, OpenStateDirectory(PathOf(id)));
  TM_ASSIGN(const auto record, state->Load());
  if (!record || record->checkpoint.start.is_zero()) {
    LogInfo("removing job {}, whose creation did not finish", id);
    Discard(id);
    return false;
  }
  if (record->finished) return false;
  TM_ASSIGN(const CreateChangefeed feed, ReadStatement(PathOf(id).append(kStatementFile)));
  TM_ASSIGN(JobSpec spec, specify_(feed, id));
  spec.waits_to_resume = true;
  Launch(id, std::move(spec), std::move(state), nullptr);
  return true;
}

Result<int64_t> Scheduler::Create(const CreateChangefeed& feed) {
  std::unique_lock lock(mutex_);
  const int64_t id = ++last_id_;
  lock.unlock();
  const Status started = Start(feed, std::to_string(id));
  if (started) return id;
  Discard(std::to_string(id));
  return started.error();
}

Status Scheduler::Start(const CreateChangefeed& feed, const std::string& id) {
  TM_ASSIGN(JobSpec spec, specify_(feed, id));
  TM_ASSIGN(std::shared_ptr<StateStore> state, OpenStateDirectory(PathOf(id)));
  TM_TRY(ReplaceFile(PathOf(id).append(kStatementFile),
                     fmt::format("{}{}\n", kStatementHeader, feed.ToString())));
  const auto outcome = std::make_shared<std::promise<Status>>();
  std::future<Status> started = outcome->get_future();
  spec.on_created = [outcome] {
    outcome->set_value({});
    return Status();
  };
  Launch(id, std::move(spec), std::move(state),
         [outcome](const Error& error) { outcome->set_value(error); });
  return started.get();
}

void Scheduler::Launch(const std::string& id, JobSpec spec, std::shared_ptr<StateStore> state,
                       std::function<void(const Error&)> on_refused) {
  const std::lock_guard lock(mutex_);
  threads_.remove_if([](const auto& thread) { return thread.first.load(); });
  auto& [ended, thread] = threads_.emplace_back();
  thread = std::jthread([id, spec = std::move(spec), state = std::move(state),
                         on_refused = std::move(on_refused), stop = stop_.token(), done = &ended] {
    SetLogContext("job " + id);
    if (const JobEnd end = RunJob(spec, *state, stop); !end.status) {
      const Error& error = end.status.error();
      if (!end.started && on_refused) {
        on_refused(error);
      } else if (!error.stopped()) {
        LogWarning(error.In("failed"));
      }
    }
    *done = true;
  });
}

void Scheduler::Discard(const std::string& id) const {
  std::error_code ignored;  // The next start tries again.
  std::filesystem::remove_all(PathOf(id), ignored);
}

}  // namespace tidemark
