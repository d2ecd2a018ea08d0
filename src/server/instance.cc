#include "server/instance.h"

#include <set>

#include <fmt/format.h>
#include "base/log.h"
#include "server/sink_rules.h"

namespace tidemark::server {

Instance::Instance(InstanceOptions options, FileDescriptor lock)
    : options_(std::move(options)),
      lock_(std::move(lock)),
      budgets_(options_.limits, SpillDirectory::InState(options_.state)),
      sql_memory_(options_.store.sql_memory_bytes) {}

Result<std::unique_ptr<Instance>> Instance::Open(InstanceOptions options,
                                                 const std::stop_token& stop) {
  if (options.files_dir.empty()) options.files_dir = options.state + "/files";
  TM_ASSIGN(FileDescriptor lock, LockStateDirectory(options.state));
  std::unique_ptr<Instance> instance(new Instance(std::move(options), std::move(lock)));
  const InstanceOptions& given = instance->options_;
  if (given.source.empty()) {
    store::StoreOptions checked = given.store;
    checked.read_through = NewestFrontier(given.state + "/jobs", kStoreInstance);
    TM_ASSIGN(instance->store_, store::Store::Open(given.state + "/store", checked));
    instance->origin_ = MakeStoreOrigin(*instance->store_);
  } else {
    instance->origin_ = MakePostgresOrigin(given.source);
  }
  Scheduler& scheduler =
      instance->scheduler_.emplace(given.state + "/jobs", *instance->origin_, instance->budgets_,
                                   std::bind_front(&Instance::SpecifyJob, instance.get()), stop);
  TM_TRY(scheduler.Load());
  TM_TRY(instance->CheckSource(stop));
  TM_TRY(instance->DropStaleProtections());
  TM_TRY(scheduler.Start());
  return instance;
}

// Jobs wait for a source that is down. With none, a mistyped SOURCE is the likelier cause.
Status Instance::CheckSource(const std::stop_token& stop) {
  std::vector<JobView> jobs = scheduler_->List();
  std::erase_if(jobs, [](const JobView& job) { return job.record->released; });
  const auto identity = origin_->MakeSource({})->Connect(stop);
  if (!identity) {
    if (jobs.empty() || identity.error().retry != Retry::kWithBackoff) return identity.error();
    LogWarning(identity.error().In("the jobs wait for their source"));
    return {};
  }
  for (const JobView& job : jobs) {
    if (job.record->source.empty() || job.record->source == *identity) continue;
    return Error{fmt::format("job {} in {} reads {}, not {}", job.id, options_.state,
                             job.record->source, *identity),
                 fmt::format("give the SOURCE that it was created with, or another --state; if "
                             "that database is gone, remove {}/jobs/{}",
                             options_.state, job.id)};
  }
  return {};
}

// Those of jobs whose files were removed by hand. A job that cannot be read may own any.
Status Instance::DropStaleProtections() {
  if (store_ == nullptr) return {};
  std::set<std::string> needed;
  for (const JobView& job : scheduler_->List()) {
    if (job.spec == nullptr) return {};
    needed.insert(job.record->feed_id);
  }
  for (const std::string& feed_id : store_->timeline().Protections()) {
    if (!needed.contains(feed_id)) TM_TRY(store_->timeline().Unprotect(feed_id));
  }
  return {};
}

JobEnd Instance::Stream(const CreateChangefeed& feed, SinkChoice sink,
                        const std::function<Status()>& on_started, const std::stop_token& stop) {
  auto spec = Specify(feed, std::move(sink), JobKind::kTransient);
  if (!spec) return {spec.error()};
  const std::unique_ptr<StateStore> state = MakeMemoryState();
  const auto job = Job::Open(*std::move(spec), {}, *state, *origin_, budgets_);
  if (!job) return {job.error()};
  return RunAlone(*job, *origin_, on_started, stop);
}

Result<JobSpec> Instance::SpecifyJob(CreateChangefeed feed) const {
  TM_ASSIGN(SinkChoice sink, ChooseSink(feed.sink_uri));
  return Specify(std::move(feed), std::move(sink), JobKind::kServed);
}

Result<JobSpec> Instance::Specify(CreateChangefeed feed, SinkChoice sink, JobKind kind) const {
  TM_ASSIGN(JobSpec spec,
            JobSpec::Of(std::move(feed), Confined(std::move(sink), options_.files_dir),
                        origin_->source_class(), kind));
  if (spec.dead_letters) spec.dead_letters = Confined(*spec.dead_letters, options_.files_dir);
  return spec;
}

}  // namespace tidemark::server
