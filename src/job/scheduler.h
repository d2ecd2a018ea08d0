#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "job/jobs.h"
#include "job/watchdog.h"

namespace tidemark {

// Runs the jobs of a server that is not in a cluster. Each job has a thread of its own, and a file
// that is named by its id. For any number of threads.
class Scheduler final : public Jobs {
 public:
  // The jobs stop when `stop` does, or when the scheduler is destroyed.
  Scheduler(std::string directory, std::string address, SourceDatabase& database, Budgets& budgets,
            Specify specify, const std::stop_token& stop);
  ~Scheduler() override { stop_.Stop(); }

  ConnectionStore& connections() override { return *connections_; }

  // A job that cannot be read is listed as failed, and its file is left as it is.
  Status Load() override;
  Status Start() override;

  Result<int64_t> Create(CreateChangefeed statement, const std::stop_token& stop) override;
  Status Pause(int64_t id, const std::stop_token& stop) override;
  Status Resume(int64_t id, const std::stop_token& stop) override;
  Result<bool> Cancel(int64_t id, const std::stop_token& stop) override;
  Result<std::string> Alter(int64_t id, const AlterChangefeed& alteration,
                            const std::stop_token& stop) override;

  Result<std::vector<JobView>> List() override;
  Result<JobView> View(int64_t id) override;
  Result<std::vector<WorkerView>> Workers() override;

 private:
  struct Entry {
    std::unique_ptr<StateStore> state;
    Result<std::shared_ptr<Job>> job;
    std::atomic<bool> is_serving = false;
    std::string next_name;  // Keeps new jobs from the name that an ALTER is giving this one.
    std::jthread thread;    // Last, since the thread uses the other members.
  };
  using EntryPtr = std::shared_ptr<Entry>;

  std::string PathOf(int64_t id) const { return directory_ + "/" + std::to_string(id); }
  EntryPtr NewEntry(int64_t id) const;
  EntryPtr LoadEntry(int64_t id);
  Result<std::shared_ptr<Job>> OpenSaved(int64_t id, StateStore& state);
  Result<std::shared_ptr<Job>> Open(int64_t id, JobSpec spec, const std::optional<JobRecord>& saved,
                                    StateStore& state);
  Status Launch(int64_t id, Entry& entry);
  // The caller of these two holds `mutex_`.
  Status CheckRoomFor(const Job& job) const;
  void Prune();

  Result<EntryPtr> Find(int64_t id);
  template <typename Action>
  auto Control(int64_t id, Action action) -> decltype(action(std::declval<Job&>()));
  static JobView ViewOf(int64_t id, const Entry& entry);
  JobsById Unreleased();

  const std::string directory_;
  const std::unique_ptr<ConnectionStore> connections_ =
      MakeConnectionFile(directory_ + "/connections");
  const std::string address_;
  const Timestamp started_ = Timestamp::Now();
  SourceDatabase& database_;
  Budgets& budgets_;
  const Specify specify_;
  ChildStop stop_;
  std::mutex renaming_mutex_;  // Locked before `mutex_`.
  std::mutex mutex_;
  int64_t last_id_ = 0;
  std::map<int64_t, EntryPtr> entries_;
  std::optional<Watchdog> watchdog_;  // Last, since the watchdog uses the entries.
};

// Returns the id of a job in a scheduler's directory that may still hold something at its source,
// or zero if there is none.
int64_t FindUnreleasedJob(const std::string& directory);

// Returns the highest frontier of the jobs in a scheduler's directory that can be read and that
// still need `source`.
Timestamp NewestFrontier(const std::string& directory, std::string_view source);

}  // namespace tidemark
