#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/wait.h"
#include "job/alter.h"
#include "job/retention.h"
#include "job/view.h"

namespace tidemark {

// Runs one feed, from its creation until it has released its history at the source. One thread runs
// the job, with RunToEnd or Serve; any other thread may control it.
class Job {
 public:
  // Opens the job of `saved`, or else makes a new feed. `state`, `database` and `budgets` outlive
  // the job. `group` may be null if the database has no shards.
  static Result<std::shared_ptr<Job>> Open(JobSpec spec, const std::optional<JobRecord>& saved,
                                           StateStore& state, SourceDatabase& database,
                                           Budgets& budgets,
                                           std::unique_ptr<ShardGroup> group = nullptr);

  // Makes a saved job known to its source, which keeps its history from then on. `id` is zero
  // outside a server.
  Status KeepHistory(int64_t id);

  // Runs a feed that no server keeps. A durable feed stays resumable unless it finishes or is given
  // up.
  JobEnd RunToEnd(const std::function<Status()>& on_created, const std::stop_token& stop);
  // Runs a server's job, following each change of its state, until the job is released or `stop`
  // stops.
  void Serve(int64_t id, const std::stop_token& stop);

  // Returns once a new feed will survive a crash. If the feed is refused, or `stop` stops first,
  // nothing of the feed is kept.
  Status AwaitCreation(const std::stop_token& stop);
  // Pause, Resume and Cancel are durable on return, and may be repeated. `stop` ends only their
  // wait for the feed to come to rest.
  Status Pause(const std::stop_token& stop);
  Status Resume();
  // Returns whether the job's history is released. If not, the job goes on trying.
  Result<bool> Cancel(const std::stop_token& stop);
  Status Alter(const AlterChangefeed& alteration, const Specify& specify,
               const std::stop_token& stop);

  // Saves a change of state that could not be saved when it happened.
  Status Flush() { return context_.saved.Flush(); }

  // Applies the feed's limits on retained history. `shards` has a measurement for each shard that
  // could be reached. Does not wait for the feed.
  void EnforceLimits(const std::vector<std::optional<Retention>>& shards);

  std::shared_ptr<const JobRecord> record() const { return context_.saved.record(); }
  std::shared_ptr<const JobSpec> spec() const {
    const std::lock_guard lock(mutex_);
    return spec_;
  }
  std::string hold() const { return HoldOf(*spec()); }
  bool needs_watching() const { return !record()->released || context_.saved.is_dirty(); }
  // Leaves out the activity of the shards after the first.
  Activity activity() const;
  JobView View() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Outcome {
    JobEnd end;       // How the last delivery ended.
    Status released;  // The result of the last try to release, if there was one.
  };

  Job(JobSpec spec, JobRecord record, StateStore& state, SourceDatabase& database, Budgets& budgets,
      std::unique_ptr<ShardGroup> group);

  // Calls `work(token)` without the lock, as the only user of the source and the sink.
  template <typename Work>
  auto TakeTurn(Lock& lock, const std::stop_token& stop, Work work);
  // The caller of these three holds `mutex_`.
  void Interrupt();
  void Conclude(const Status& status);
  JobTask ChooseTask(const std::stop_token& stop) const;
  // Both apply an event, and return whether the state has changed. ApplyStatement is for a user's
  // statement, which takes effect only if it is saved. ForceEvent is for any other event, which
  // takes effect even on a full disk, and interrupts the current turn.
  Result<bool> ApplyStatement(JobEvent event);
  bool ForceEvent(JobEvent event, const Error* reason);
  bool AwaitRelease(Lock& lock, const std::stop_token& stop);
  std::string HoldOf(const JobSpec& spec) const;
  Activity OwnActivity() const;
  std::optional<Error> EnforceOnShard(uint32_t shard, const std::optional<Retention>& retention);

  // Runs the tasks that NextTask chooses, until kExit. Only `release_stop` interrupts a release.
  Outcome RunTasks(const std::function<Status()>& on_created, const std::stop_token& stop,
                   const std::stop_token& release_stop);
  JobEnd Deliver(const JobSpec& spec, const std::function<Status()>& on_created,
                 const std::stop_token& stop);
  Status AwaitShards(const std::stop_token& stop);
  Status Release(const JobSpec& spec, const std::stop_token& stop);

  JobContext context_;
  const std::unique_ptr<ShardGroup> group_;

  mutable std::mutex mutex_;  // Also held for each change of the record's state.
  std::condition_variable_any changed_;
  std::shared_ptr<const JobSpec> spec_;
  std::optional<ChildStop> turn_;
  bool is_delivering_ = false;
  std::optional<Error> refusal_;
  JobCircumstances circumstances_;
  std::map<uint32_t, RetentionWatch> retention_;  // By shard.
  std::optional<Error> retention_warning_;
  std::optional<uint64_t> wal_bytes_;
  std::optional<uint64_t> log_bytes_;
  Timestamp log_oldest_;
};

}  // namespace tidemark
