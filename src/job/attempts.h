#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "base/wait.h"
#include "feed/feed.h"
#include "job/budgets.h"
#include "job/health.h"
#include "job/saved_record.h"
#include "job/view.h"
#include "source/database.h"

// What a job does with its source and its sink.
namespace tidemark {

// What outlasts a job's attempts.
struct JobContext {
  SourceDatabase& database;
  SavedRecord saved;
  JobBudgets budgets;
  Health health;
  FeedMeter meter{budgets.meters()};
  ScanProgress scan_progress;
  MissingTables missing_tables;
  std::shared_ptr<LearnedLimits> learned = std::make_shared<LearnedLimits>();
  std::atomic<int64_t> job_id = 0;  // In a server.
  Health owner_health;              // Of a feed with shards.
  bool retries_from_start = false;  // Even its first attempt is tried again.
  // All that starts a thread or takes time, so that a simulation can do without.
  std::function<decltype(RunFeed)> run_feed = RunFeed;
  std::function<decltype(Sleep)> sleep = Sleep;

  Activity activity() const;
  // Logs and notes what a sink or a buffer is waiting out.
  static OnTransientError Reporter(Health& health);

  // It claims and changes nothing.
  Result<std::unique_ptr<Sink>> ReachSink(const JobSpec& spec, const std::stop_token& stop);
  // Each of these claims what it reaches for `record`, or refuses it.
  Result<std::unique_ptr<Source>> Connect(const JobSpec& spec, JobRecord& record,
                                          bool logs_warnings, const std::stop_token& stop);
  // A sink that keeps checkpoints may move the record's forward.
  Result<std::unique_ptr<Sink>> OpenSink(const JobSpec& spec, JobRecord& record,
                                         const std::stop_token& stop);
};

// Null unless the feed has one. It gives `tables` the shapes of its results. A feed that exists
// meets a misfit at its first row.
Result<std::unique_ptr<Query>> OpenQuery(const JobSpec& spec, const JobRecord& record,
                                         std::vector<TableVersion>& tables);

struct JobEnd {
  Status status;         // Success means that a bounded feed has finished.
  bool started = false;  // If not, it was refused before it sent anything.
};

// Creates the feed, or resumes it. A passing fault restarts it from its checkpoint, with backoff.
// `on_created` follows a new feed's first checkpoint, before any row.
JobEnd RunAttempts(const JobSpec& spec, JobContext& context,
                   const std::function<Status()>& on_created, const std::stop_token& stop);

// Removes what the feed has at its source. It may be repeated.
Status DropAtSource(SourceDatabase& database, JobRecord record, bool is_durable, bool is_leased,
                    const std::stop_token& stop);

}  // namespace tidemark
