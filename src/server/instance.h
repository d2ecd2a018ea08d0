#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/file.h"
#include "cluster/config.h"
#include "job/attempts.h"
#include "job/budgets.h"
#include "job/cutover.h"
#include "job/jobs.h"
#include "job/preview.h"
#include "job/replay.h"
#include "server/declared_feeds.h"
#include "server/external_connections.h"
#include "store/store.h"

namespace tidemark::server {

struct InstanceOptions {
  std::string state;
  std::string files_dir;  // Empty for the default, in the state directory; a worker has none.
  std::string source;     // A connection string for libpq. Empty for the embedded store.
  Limits limits;
  store::StoreOptions store;
  std::vector<std::string> shards;  // The connection strings of the shards after `source`.
  std::optional<cluster::Config> cluster;
  std::string address;   // Where clients reach this server.
  Duration retention{};  // How much history is kept.
  std::string feeds;     // The file of declared feeds, if any.
  CutOverJob cut_over;   // For CUTOVER JOB. May be empty.
};

// Runs the feeds of one state directory, and owns their source: the embedded store, or the
// SourceDatabase for PostgreSQL. Keeps the directory locked while it lives. For any number of
// threads.
class Instance {
 public:
  // Locks the directory, and resumes its jobs. They stop with `stop`.
  static Result<std::unique_ptr<Instance>> Open(InstanceOptions options,
                                                const std::stop_token& stop);

  // Null if the tables are PostgreSQL's.
  store::Store* store() { return store_.get(); }
  Monitor& sql_memory() { return store_ ? store_->sql_memory() : sql_memory_; }
  Jobs& jobs() { return *jobs_; }
  const ExternalConnections& connections() const { return connections_; }
  const Budgets& budgets() const { return budgets_; }

  SourceDatabase& database() { return *database_; }
  // How much history the change logs or the store keep.
  Duration retention() const { return options_.retention; }

  std::vector<CaptureView> captures() { return database_->ViewAllCaptures(); }
  // Lists the jobs, leaving out those that another worker of the cluster owns.
  Result<std::vector<JobView>> OwnJobs();
  // How many feeds were not as the file of --feeds declares them. Until they have been compared
  // with the jobs, every declared feed counts.
  size_t undeclared() const { return undeclared_; }
  Result<CutoverOutcome> CutOver(int64_t id, const std::stop_token& stop);
  Findings Check(const CreateChangefeed& feed, const std::stop_token& stop);
  Result<Preview> PreviewOf(const CreateChangefeed& feed, const std::stop_token& stop);
  Result<int64_t> Replay(const ReplayRequest& request, const std::stop_token& stop);
  // Checks a client's sink apart from any feed.
  Status ReachSink(const std::string& uri, const std::stop_token& stop);

  // Runs a feed that keeps no state, on this thread.
  JobEnd Stream(const CreateChangefeed& feed, SinkChoice sink,
                const std::function<Status()>& on_started, const std::stop_token& stop);

 private:
  Instance(InstanceOptions options, FileDescriptor lock);

  Result<JobSpec> SpecifyJob(CreateChangefeed feed) const;
  Result<FilledFeed> Fill(const CreateChangefeed& feed) const;
  Result<JobSpec> Specify(const FilledFeed& filled, SinkChoice sink, JobKind kind) const;
  Status OpenJobs(const std::stop_token& stop);
  Status ReachSource(const std::stop_token& stop);
  Status CheckIdentity(const std::vector<JobView>& jobs, uint32_t shard,
                       const std::string& identity) const;
  Status KeepHistory(const std::stop_token& stop);
  void StartDeclaring(std::vector<Declaration> declarations);

  const InstanceOptions options_;
  const FileDescriptor lock_;
  Budgets budgets_;
  Monitor sql_memory_;
  std::unique_ptr<store::Store> store_;
  std::unique_ptr<SourceDatabase> database_;
  ExternalConnections connections_;
  std::unique_ptr<Jobs> jobs_;  // The jobs use all the members above.
  std::atomic<size_t> undeclared_ = 0;
  std::mutex replay_mutex_;  // Without it, two replays of one job could both take its place.
  std::jthread declarer_;
  std::jthread health_log_;
};

}  // namespace tidemark::server
