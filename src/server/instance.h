#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/file.h"
#include "job/scheduler.h"
#include "store/store.h"

namespace tidemark::server {

struct InstanceOptions {
  std::string state;
  std::string files_dir;  // Empty for the default, in the state directory.
  MemoryPlan memory{256 * kMiB};
  store::StoreOptions store;
};

// One state directory at work: its store, and its feeds. For any number of threads.
class Instance {
 public:
  // Locks the directory, and resumes its jobs. They stop with `stop`.
  static Result<std::unique_ptr<Instance>> Open(InstanceOptions options,
                                                const std::stop_token& stop);

  store::Store& store() { return *store_; }

  // `feed` has a sink.
  Result<int64_t> CreateJob(const CreateChangefeed& feed) { return scheduler_->Create(feed); }
  // Runs a feed that keeps no state, on this thread.
  JobEnd Stream(const CreateChangefeed& feed, SinkChoice sink, std::function<Status()> on_started,
                const std::stop_token& stop);

 private:
  explicit Instance(InstanceOptions options) : options_(std::move(options)) {}

  Result<JobSpec> SpecifyJob(const CreateChangefeed& feed, const std::string& id);
  Result<JobSpec> Specify(const CreateChangefeed& feed, SinkChoice sink,
                          const std::string& protection);

  InstanceOptions options_;
  FileDescriptor lock_;
  std::unique_ptr<store::Store> store_;
  std::optional<Scheduler> scheduler_;
};

}  // namespace tidemark::server
