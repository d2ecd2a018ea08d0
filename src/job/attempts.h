#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "base/wait.h"
#include "feed/feed.h"
#include "job/budgets.h"
#include "job/saved_record.h"
#include "job/trouble.h"
#include "job/view.h"
#include "source/database.h"

// What a job does with its source and its sink.
namespace tidemark {

// The state that all attempts of one pipeline share.
struct JobContext {
  SourceDatabase& database;
  SavedRecord saved;
  JobBudgets budgets;
  LastTrouble trouble;
  FeedMeter meter{budgets.meters()};
  ScanProgress scan_progress;
  TableStatus table_status;
  // A shard after the first finds the requests in the job's record, and not in its own.
  ListRescans rescans = [this] { return saved.record()->rescans; };
  std::shared_ptr<LearnedLimits> learned = std::make_shared<LearnedLimits>();
  std::atomic<int64_t> job_id = 0;  // Zero outside a server.
  LastTrouble owner_trouble;        // Trouble of a sharded feed as a whole, and not of one shard.
  bool retries_from_start = false;  // Retry even if the feed has never started.
  // Attempts start threads and sleep only through these two, which a simulation replaces.
  std::function<decltype(RunFeed)> run_feed = RunFeed;
  std::function<decltype(Sleep)> sleep = Sleep;

  Activity activity() const;
  // Returns a callback that logs a fault that a sink or a buffer is waiting out, and notes it in
  // `trouble`.
  static OnTransientError Reporter(LastTrouble& trouble);

  // Opens the sink, without claiming it for a record or changing anything.
  Result<std::unique_ptr<Sink>> ReachSink(const JobSpec& spec, const std::stop_token& stop);
  // Connect and OpenSink write the identity of the source or the sink into `record`, and fail if
  // the record already names another.
  Result<std::unique_ptr<Source>> Connect(const JobSpec& spec, JobRecord& record,
                                          bool logs_warnings, const std::stop_token& stop);
  // A sink that keeps checkpoints may move the checkpoint in `record` forward.
  Result<std::unique_ptr<Sink>> OpenSink(const JobSpec& spec, JobRecord& record,
                                         const std::stop_token& stop);
};

struct JobEnd {
  Status status;         // Success means that a bounded feed has finished.
  bool started = false;  // False if the feed was refused before it sent anything.
};

// Creates or resumes the feed. After a transient error it restarts the feed from its checkpoint,
// with backoff. Calls `on_created` after a new feed's first checkpoint, before any row.
JobEnd RunAttempts(const JobSpec& spec, JobContext& context,
                   const std::function<Status()>& on_created, const std::stop_token& stop);

// Removes what the feed has at its source. It may be repeated.
Status DropAtSource(SourceDatabase& database, JobRecord record, bool is_durable, bool is_leased,
                    const std::stop_token& stop);

}  // namespace tidemark
