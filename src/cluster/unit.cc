#include "cluster/unit.h"

#include "base/contained.h"
#include "base/log.h"
#include "job/watchdog.h"

namespace tidemark::cluster {
namespace {

Error RecordIsGone() {
  return {"its record in etcd is gone", "restore etcd from a snapshot", Retry::kNever};
}

}  // namespace

Unit::Unit(WorkerContext& context, UnitId id, int64_t fencing_token, const std::stop_token& stop,
           const std::stop_token& held)
    : context_(context),
      id_(id),
      fencing_token_(fencing_token),
      stop_(stop),
      state_(context, id, fencing_token, held, [this] { Stop(); }) {}

Status Unit::Open() {
  Status opened = Contained([this]() -> Status {
    if (id_.shard > 0) return OpenShard();
    TM_ASSIGN(const auto saved, state_.Load());
    if (!saved) return RecordIsGone();
    TM_ASSIGN(const auto spec, context_.cache.SpecOf(id_.job, *saved));
    return OpenJob(*spec, saved);
  });
  failure_ = opened ? std::nullopt : std::optional(opened.error());
  return opened;
}

Status Unit::Create(JobSpec spec) { return OpenJob(std::move(spec), std::nullopt); }

Status Unit::OpenJob(JobSpec spec, const std::optional<JobRecord>& saved) {
  TM_ASSIGN(auto job, Job::Open(std::move(spec), saved, state_, context_.database, context_.budgets,
                                MakeRemoteShards(context_, id_.job, &state_)));
  TM_TRY(Launch([this, job] {
    SetLogContext(JobName(id_.job));
    job->Serve(id_.job, token());
  }));
  job_ = std::move(job);
  return {};
}

Status Unit::OpenShard() {
  const auto summary = [&cache = context_.cache, job = id_.job]() -> Summary {
    const auto cluster = cache.state();
    const auto found = cluster->jobs.find(job);
    return found == cluster->jobs.end() ? ClusterState::Job() : found->second;
  };
  resumes_ = summary().resumes;
  ShardAssignment assignment{.job_id = id_.job,
                             .is_created = [summary] { return summary().is_created; }};
  assignment.rescans = [&cache = context_.cache, job = id_.job] {
    const auto head = cache.RecordOf({job, 0}).value_or(nullptr);
    return head == nullptr ? std::vector<RescanRequest>() : head->rescans;
  };
  TM_ASSIGN(assignment.head, context_.cache.RecordOf({id_.job, 0}));
  if (assignment.head == nullptr) return RecordIsGone();
  TM_ASSIGN(assignment.spec, context_.cache.SpecOf(id_.job, *assignment.head));
  TM_ASSIGN(shard_, Shard::Open(id_.shard, state_, context_.database, context_.budgets));
  return Launch([this, assignment] { shard_->Run(assignment, token()); });
}

Status Unit::Launch(std::function<void()> work) {
  is_running_ = true;
  Status launched = Contained([&] {
    thread_ = std::jthread([this, work = std::move(work)] {
      work();
      is_running_ = false;
    });
    return Status();
  });
  if (!launched) is_running_ = false;
  return launched;
}

Activity Unit::activity() const {
  if (failure_) {
    const Error error = failure_->In("the worker at " + context_.address);
    Activity activity{.trouble = Trouble{error, context_.started}};
    if (!should_open_again()) activity.end = {resumes_, error};
    return activity;
  }
  if (job_ != nullptr) return job_->activity();
  return shard_ != nullptr ? shard_->View().activity : Activity();
}

}  // namespace tidemark::cluster
