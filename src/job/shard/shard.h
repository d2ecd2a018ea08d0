#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "job/attempts.h"

// A feed with shards has a whole pipeline for each, with its own hold, sink and checkpoint. The
// first shard's record is the job's own, and is called the head.
namespace tidemark {

// Returns the shard's feed id, which names its hold and all else that a feed's id names.
std::string ShardId(const std::string& feed_id, uint32_t shard);

// Returns the record from which a shard after the first resumes. `saved` is the shard's own record,
// or null if it has none.
Result<JobRecord> ShardRecord(const JobRecord& head, uint32_t shard, const JobRecord* saved);

// Refuses a database that lacks some of the job's shards.
Status CheckShardCount(const JobRecord& head, const SourceDatabase& database);

// What a job tells its shards when it starts them.
struct ShardAssignment {
  std::shared_ptr<const JobSpec> spec;
  std::shared_ptr<const JobRecord> head;
  int64_t job_id = 0;
  // No shard of a new feed sends a row until this returns true, so that a refusal leaves nothing.
  std::function<bool()> is_created;
  ListRescans rescans;
};

// Runs one shard's attempts on this thread. Returns nothing after a stop.
std::optional<Activity::End> RunShard(const ShardAssignment& assignment, uint32_t shard,
                                      JobContext& context, const std::stop_token& stop);

// Runs the pipeline of a shard after the first. One thread calls Run, and any thread may call View.
class Shard {
 public:
  // `state`, `database` and `budgets` outlive the shard.
  static Result<std::unique_ptr<Shard>> Open(uint32_t number, StateStore& state,
                                             SourceDatabase& database, Budgets& budgets);

  // Runs the shard's attempts. Afterwards, View says how they have ended.
  void Run(const ShardAssignment& assignment, const std::stop_token& stop);
  ShardView View() const;

 private:
  Shard(uint32_t number, JobRecord record, StateStore& state, SourceDatabase& database,
        Budgets& budgets)
      : number_(number), context_{database, {state, std::move(record)}, JobBudgets(budgets)} {}

  std::shared_ptr<const JobRecord> saved() const;
  Status Adopt(const JobRecord& head);

  const uint32_t number_;
  JobContext context_;
  mutable std::mutex mutex_;
  bool is_delivering_ = false;
  std::optional<Activity::End> end_;
};

}  // namespace tidemark
