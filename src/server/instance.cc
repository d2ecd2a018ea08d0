#include "server/instance.h"

#include <fmt/format.h>

#include <set>

#include "base/contained.h"
#include "base/log.h"
#include "base/variables.h"
#include "cluster/cluster.h"
#include "cluster/movable.h"
#include "job/check.h"
#include "job/health_log.h"
#include "job/scheduler.h"
#include "job/watchdog.h"
#include "source/registry.h"

namespace tidemark::server {

Instance::Instance(InstanceOptions options, FileDescriptor lock)
    : options_(std::move(options)),
      lock_(std::move(lock)),
      budgets_(options_.limits, SpillDirectory::InState(options_.state)),
      sql_memory_(options_.store.sql_memory_bytes) {}

Result<std::unique_ptr<Instance>> Instance::Open(InstanceOptions options,
                                                 const std::stop_token& stop) {
  if (options.files_dir.empty() && !options.cluster) options.files_dir = options.state + "/files";
  TM_ASSIGN(FileDescriptor lock, LockStateDirectory(options.state));
  std::unique_ptr<Instance> instance(new Instance(std::move(options), std::move(lock)));
  const InstanceOptions& given = instance->options_;
  if (given.source.empty()) {
    store::StoreOptions checked = given.store;
    checked.read_through = NewestFrontier(given.state + "/jobs", kStoreInstance);
    TM_ASSIGN(instance->store_, store::Store::Open(given.state + "/store", checked));
    instance->database_ = OpenSourceDatabase({.store = instance->store_.get()});
  } else {
    instance->database_ = OpenSourceDatabase(
        {given.source, nullptr, instance->budgets_.captures(given.state, given.retention)},
        given.shards);
  }
  std::vector<Declaration> declarations;
  if (!given.feeds.empty()) {
    TM_ASSIGN(declarations,
              ReadDeclarations(given.feeds, instance->connections_,
                               std::bind_front(&Instance::SpecifyJob, instance.get())));
  }
  TM_TRY(instance->OpenJobs(stop));
  TM_TRY(instance->ReachSource(stop));
  TM_TRY(instance->KeepHistory(stop));
  TM_TRY(instance->jobs_->Start());
  instance->health_log_ = LogHealth(std::bind_front(&Instance::OwnJobs, instance.get()));
  if (!given.feeds.empty()) instance->StartDeclaring(std::move(declarations));
  return instance;
}

// Creates the declared feeds on a thread of its own, so that a sink that is down keeps no client
// waiting.
void Instance::StartDeclaring(std::vector<Declaration> declarations) {
  undeclared_ = declarations.size();
  declarer_ =
      std::jthread([this, declarations = std::move(declarations)](const std::stop_token& stop) {
        const auto count =
            Contained([&] { return Declare(options_.feeds, declarations, *jobs_, stop); });
        if (count) undeclared_ = *count;
        if (!count && !count.error().stopped()) LogWarning(count.error().In(options_.feeds));
      });
}

Result<std::vector<JobView>> Instance::OwnJobs() {
  TM_ASSIGN(std::vector<JobView> jobs, jobs_->ListCached());
  std::erase_if(jobs, [this](const JobView& job) {
    return !job.worker.empty() && job.worker != options_.address;
  });
  return jobs;
}

Result<CutoverOutcome> Instance::CutOver(int64_t id, const std::stop_token& stop) {
  if (!options_.cut_over) return Error{"only tidemark serve has CUTOVER JOB", "use CANCEL JOB"};
  return options_.cut_over([&] { return jobs_->View(id); }, stop);
}

Findings Instance::Check(const CreateChangefeed& feed, const std::stop_token& stop) {
  const auto spec = SpecifyJob(feed);
  if (!spec) return {{spec.error()}};
  Findings findings = CheckFeed(*spec, *database_, budgets_, stop);
  if (const Status is_free = jobs_->CheckNameIsFree(spec->options.job.name); !is_free)
    findings.problems.push_back(is_free.error());
  return findings;
}

Result<Preview> Instance::PreviewOf(const CreateChangefeed& feed, const std::stop_token& stop) {
  TM_ASSIGN(const JobSpec spec, SpecifyJob(feed));
  return PreviewFeed(database_->shards() == 1 ? spec : spec.OnShard(0), *database_, budgets_, stop);
}

Result<int64_t> Instance::Replay(const ReplayRequest& request, const std::stop_token& stop) {
  const std::lock_guard lock(replay_mutex_);
  return tidemark::Replay(request, *jobs_, std::bind_front(&Instance::SpecifyJob, this), *database_,
                          budgets_, stop);
}

Status Instance::ReachSink(const std::string& uri, const std::stop_token& stop) {
  TM_ASSIGN(SinkChoice sink, ChooseSink(uri));
  sink.Confine(options_.files_dir, false);
  JobBudgets budgets(budgets_);
  // In this role a sink takes the parameters that only some of a feed's options allow.
  TM_TRY(sink.open(sink.uri, {{.role = SinkRole::kResolved}, {}, budgets.sink()}, stop));
  return {};
}

Status Instance::OpenJobs(const std::stop_token& stop) {
  const std::string directory = options_.state + "/jobs";
  const tidemark::Specify specify = std::bind_front(&Instance::SpecifyJob, this);
  if (!options_.cluster) {
    jobs_ = std::make_unique<Scheduler>(directory, options_.address, *database_, budgets_, specify,
                                        stop);
  } else if (const int64_t id = FindUnreleasedJob(directory); id != 0) {
    return Error{
        fmt::format(
            "{} has job {} of its own, which no worker would run, and whose slot would keep log",
            options_.state, id),
        "cancel it without --cluster, or give this worker another --state"};
  } else {
    jobs_ =
        cluster::MakeJobs(*options_.cluster, options_.address, *database_, budgets_, specify, stop);
  }
  connections_.Open(jobs_->connections());
  return jobs_->Load();
}

// Connects to each shard, and checks that it is the database that the jobs read. A source that is
// down is an error only if there are no jobs to wait for it, since a mistyped SOURCE is then the
// likelier cause.
Status Instance::ReachSource(const std::stop_token& stop) {
  TM_ASSIGN(std::vector<JobView> jobs, jobs_->List());
  std::erase_if(jobs, [](const JobView& job) { return job.record->released; });
  TM_ASSIGN(const std::vector<WorkerView> workers, jobs_->Workers());
  const auto is_another = [&](const WorkerView& worker) {
    return worker.address != options_.address;
  };
  // If there are other workers, this one must reach at least one shard. Otherwise it would only
  // take work from those that do.
  uint32_t spare = database_->shards() - (std::ranges::any_of(workers, is_another) ? 1 : 0);
  for (uint32_t shard = 0; shard < database_->shards(); ++shard) {
    SourceDatabase& node = database_->Shard(shard);
    const auto identity = node.MakeSource({})->Connect(stop);
    const Status fits = identity ? CheckIdentity(jobs, shard, *identity) : identity.error();
    if (fits) continue;
    Error error = database_->shards() == 1 ? fits.error() : fits.error().In(node.Label());
    if (jobs.empty() || error.retry != Retry::kWithBackoff || spare-- == 0) return error;
    LogWarning(error.In("the jobs wait for their source"));
  }
  return {};
}

Status Instance::CheckIdentity(const std::vector<JobView>& jobs, uint32_t shard,
                               const std::string& identity) const {
  for (const JobView& job : jobs) {
    const auto record = job.RecordOf(shard);
    if (record == nullptr || record->source.empty() || record->source == identity) continue;
    const std::string cause =
        fmt::format("job {} in {} reads {}, not {}", job.id,
                    options_.cluster ? "the cluster" : options_.state, record->source, identity);
    if (options_.cluster)
      return Error{cause,
                   "give every worker the same SOURCE, and the same shards in the same order"};
    return Error{cause,
                 fmt::format("give the SOURCE{0} that it was created with, or another --state; if "
                             "that database is gone, remove {1}/jobs/{2} and {1}/jobs/{2}.*",
                             job.shards.empty() ? "" : " and the shards", options_.state, job.id)};
  }
  return {};
}

// Has the source keep the jobs' history, and frees what it keeps for jobs whose files were removed
// by hand. Frees nothing if a job cannot be read, since any history may be that job's.
Status Instance::KeepHistory(const std::stop_token& stop) {
  TM_ASSIGN(const std::vector<JobView> jobs, jobs_->List());
  const bool knows_all = std::ranges::count(jobs, nullptr, &JobView::spec) == 0;
  for (uint32_t shard = 0; shard < database_->shards(); ++shard) {
    std::set<std::string> needed;
    for (const JobView& job : jobs) {
      if (!job.record->released) needed.insert(ShardId(job.record->feed_id, shard));
    }
    TM_TRY(database_->Shard(shard).StartCaptures(knows_all ? &needed : nullptr, stop));
    if (store_ == nullptr || !knows_all) continue;
    for (const std::string& feed_id : store_->timeline().Protections()) {
      if (!needed.contains(feed_id)) TM_TRY(store_->timeline().Unprotect(feed_id));
    }
  }
  return {};
}

JobEnd Instance::Stream(const CreateChangefeed& feed, SinkChoice sink,
                        const std::function<Status()>& on_started, const std::stop_token& stop) {
  const Result<FilledFeed> filled = Fill(feed);
  if (!filled || !filled->status) return {filled ? filled->status : filled.error()};
  auto spec = Specify(*filled, std::move(sink), JobKind::kTransient);
  if (!spec) return {spec.error()};
  const std::unique_ptr<StateStore> state = MakeMemoryState();
  auto group = MakeLocalShards("", *database_, budgets_);
  if (!group) return {group.error()};
  const auto job = Job::Open(*std::move(spec), {}, *state, *database_, budgets_, *std::move(group));
  if (!job) return {job.error()};
  return RunAlone(*job, *database_, on_started, stop);
}

Result<FilledFeed> Instance::Fill(const CreateChangefeed& feed) const {
  return FillIn(feed, std::bind_front(&ExternalConnections::Find, &connections_));
}

Result<JobSpec> Instance::SpecifyJob(CreateChangefeed feed) const {
  TM_ASSIGN(FilledFeed filled, Fill(feed));
  TM_ASSIGN(SinkChoice sink, ChooseSink(filled.statement.sink_uri));
  if (options_.cluster) {
    cluster::StampRepeats(feed, sink.traits());
    cluster::StampRepeats(filled.statement, sink.traits());
  }
  TM_ASSIGN(JobSpec spec, Specify(filled, std::move(sink), JobKind::kServed));
  spec.SetOrigin(std::move(feed), {std::move(filled), std::bind_front(&Instance::Fill, this),
                                   std::bind_front(&Instance::SpecifyJob, this)});
  if (options_.cluster) TM_TRY(cluster::MakeMovable(spec));
  return spec;
}

Result<JobSpec> Instance::Specify(const FilledFeed& filled, SinkChoice sink, JobKind kind) const {
  TM_ASSIGN(JobSpec spec,
            JobSpec::Of(filled.statement, std::move(sink), database_->traits(), kind));
  if (!filled.statement.is_declared && HasVariables(spec.options.source.rules.hash_key)) {
    return Error{
        "only the file of --feeds may name a variable, so this hash_key would be no secret",
        "give the key itself, or declare the feed in that file"};
  }
  spec.sink.Confine(options_.files_dir, filled.is_sink_declared);
  if (spec.dead_letters)
    spec.dead_letters->Confine(options_.files_dir, filled.is_dead_letter_declared);
  return spec;
}

}  // namespace tidemark::server
