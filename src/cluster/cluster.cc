#include "cluster/cluster.h"

#include <fmt/core.h>

#include <atomic>

#include "base/contained.h"
#include "base/grace_stop.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/keys.h"
#include "cluster/movable.h"
#include "cluster/requests.h"
#include "cluster/secrets.h"
#include "cluster/shared_connections.h"
#include "cluster/worker_session.h"

namespace tidemark::cluster {
namespace {

using namespace std::chrono_literals;
using enum Request::Verb;

constexpr unsigned kLayoutVersion = 1;
// How long a stopping worker has for its last checkpoints, and for handing on its units.
constexpr Duration kLeaveGrace = 4300ms;
constexpr Duration kRevokeGrace = 300ms;

// Writes or checks the key `format`. Its value is the layout's version, a space, and a known text
// encoded by the ValueCodec, to tell a wrong cluster key from damage. Returns whether the cluster
// is new.
Result<bool> AgreeOnFormat(WorkerContext& context, const std::stop_token& stop) {
  const std::string own =
      fmt::format("{} {}", kLayoutVersion, context.codec.Encode(keys::kFormat, "tidemark"));
  TM_ASSIGN(Outcome put, context.etcd.Commit({{keys::kFormat}}, {{keys::kFormat, own}}, stop));
  if (put.is_applied) return true;
  const std::string_view found = put.guarded[keys::kFormat].value;
  const size_t space = found.find(' ');
  if (const unsigned version = ParseNumber<unsigned>(found.substr(0, space)).value_or(0);
      version > kLayoutVersion) {
    return Error{fmt::format("the cluster has format {}, and this Tidemark reads up to {}", version,
                             kLayoutVersion),
                 "use the newer Tidemark that wrote it"};
  }
  if (context.codec.encrypts() && ValueCodec("").Decode(keys::kFormat, found.substr(space + 1))) {
    if (const Status taken = EncryptRecords(context, own, stop); !taken) {
      return taken.error().In("cannot join the cluster");
    }
    return AgreeOnFormat(context, stop);
  }
  const auto opened = context.codec.Decode(keys::kFormat, found.substr(space + 1));
  if (!opened) return opened.error().In("cannot join the cluster");
  return false;
}

class ClusterJobs final : public Jobs {
 public:
  ClusterJobs(const Config& config, std::string address, SourceDatabase& database, Budgets& budgets,
              Specify specify, const std::stop_token& stop)
      : context_(config, std::move(address), database, budgets, std::move(specify)), stop_(stop) {}
  ~ClusterJobs() override { stop_.Stop(); }

  ConnectionStore& connections() override { return connections_; }

  Status Load() override {
    TM_TRY(AgreeOnFormat(context_, stop_.token()));
    return context_.replica.Start(stop_.token());
  }

  Status Start() override {
    TM_TRY(BeginSession());
    worker_ = std::jthread([this] { Work(); });
    return {};
  }

  Result<int64_t> Create(CreateChangefeed statement, const std::stop_token& stop) override {
    if (!context_.codec.encrypts()) {
      TM_TRY(CheckHasNoSecret(statement.sink_uri, statement.options, statement.is_declared));
    }
    TM_ASSIGN(const Answer answer, Send({kCreate, 0, statement.ToString()}, stop));
    return answer.job;
  }
  Status Pause(int64_t id, const std::stop_token& stop) override {
    TM_TRY(Send({kPause, id}, stop));
    return {};
  }
  Status Resume(int64_t id, const std::stop_token& stop) override {
    TM_TRY(Send({kResume, id}, stop));
    return {};
  }
  Result<bool> Cancel(int64_t id, const std::stop_token& stop) override {
    TM_ASSIGN(const Answer answer, Send({kCancel, id}, stop));
    return answer.is_freed;
  }
  Result<std::string> Alter(int64_t id, const AlterChangefeed& alteration,
                            const std::stop_token& stop) override {
    TM_ASSIGN(const JobView job, View(id));
    if (job.spec != nullptr) TM_TRY(CheckKeepsStamps(alteration, *job.spec));
    TM_TRY(CheckNameIsFree(alteration.NewName(), id));
    if (!context_.codec.encrypts()) {
      std::vector<OptionSetting> options;
      for (const auto& setting : alteration.settings) options.push_back(setting.option);
      TM_TRY(CheckHasNoSecret(alteration.sink_uri, options, false));
    }
    TM_ASSIGN(const Answer answer, Send({kAlter, id, alteration.text}, stop));
    return answer.description;
  }

  Result<std::vector<JobView>> List() override {
    TM_ASSIGN(const auto cluster, CurrentState());
    return ViewsOf(*cluster);
  }

  Result<std::vector<JobView>> ListCached() override {
    if (lease_id_ != 0) return ViewsOf(*context_.cache.state());
    return Error{"this worker has no lease in etcd", "see its log", Retry::kWithBackoff};
  }

  Result<JobView> View(int64_t id) override {
    TM_ASSIGN(const auto cluster, CurrentState());
    JobView view = cluster->jobs.contains(id) ? ViewOf(id) : JobView();
    if (view.record == nullptr) return NoSuchJob(id);
    return view;
  }

  Result<std::vector<WorkerView>> Workers() override {
    TM_ASSIGN(const auto cluster, CurrentState());
    std::vector<WorkerView> views;
    for (const auto& [id, worker] : cluster->workers) {
      WorkerView& view = views.emplace_back(WorkerView{id, worker.address, worker.started});
      for (const auto& [unit, claim] : cluster->claims) {
        const auto job = cluster->jobs.find(unit.job);
        if (claim.worker != id || job == cluster->jobs.end() || job->second.released) continue;
        if (unit.shard == 0) view.jobs.push_back(unit.job);
        if (job->second.is_running) view.running.push_back(unit);
      }
    }
    std::ranges::sort(views, {}, &WorkerView::address);
    return views;
  }

 private:
  Status BeginSession() {
    TM_ASSIGN(lease_, Lease::Grant(context_.etcd, leaving_.token()));
    TM_TRY(session_.emplace(context_, *lease_, stop_.token()).Join());
    lease_id_ = lease_->id();
    return {};
  }

  // Revokes the lease, but only once nothing runs under it. The other workers then need not wait
  // for it to expire.
  Status EndSession() {
    lease_id_ = 0;
    session_.reset();
    if (lease_ != nullptr)
      TM_TRY(context_.etcd.Revoke(lease_->id(), GraceStop(leaving_.token(), kRevokeGrace).token()));
    lease_.reset();
    return {};
  }

  void Work() {
    while (session_) {
      session_->Run();
      if (stop_.token().stop_requested()) break;
      LogWarning("this worker has lost its lease, and stops its feeds until it has a new one");
      Rejoin();
    }
    (void)EndSession();
  }

  void Rejoin() {
    std::string last_cause;
    do {
      const Status begun = Contained([this]() -> Status {
        TM_TRY(EndSession());
        TM_ASSIGN(const bool is_new, AgreeOnFormat(context_, stop_.token()));
        if (is_new) {
          LogWarning(Error{"etcd has lost this cluster's jobs, and their slots still keep log",
                           "remove each with tidemark drop --slot, and create the feeds again"});
        }
        return BeginSession();
      });
      if (begun) return;
      session_.reset();
      if (std::exchange(last_cause, begun.error().cause).empty())
        LogWarning(begun.error().In("cannot join the cluster again"));
    } while (Sleep(500ms, stop_.token()));
  }

  Result<Answer> Send(const Request& request, const std::stop_token& stop) {
    const ChildStop either(stop, stop_.token());
    return SendRequest(context_, request, [this] { return lease_id_.load(); }, either.token());
  }

  Result<std::shared_ptr<const ClusterState>> CurrentState() {
    TM_TRY(context_.replica.Sync(stop_.token()));
    return context_.cache.state();
  }

  std::vector<JobView> ViewsOf(const ClusterState& cluster) {
    std::vector<JobView> views;
    for (const auto& [id, job] : cluster.jobs) {
      if (JobView view = ViewOf(id); view.record != nullptr) views.push_back(std::move(view));
    }
    return views;
  }

  // The view has no record if the job is gone.
  JobView ViewOf(int64_t id) {
    const auto read = [&]() -> Result<JobView> {
      TM_ASSIGN(const ShardView head, context_.cache.ViewOf({id, 0}));
      if (head.record == nullptr || head.record->is_gone()) return JobView();
      JobView view{.record = head.record};
      TM_ASSIGN(view.spec, context_.cache.SpecOf(id, *head.record));
      if (head.record->released) return view;
      view.activity = head.activity;
      view.worker = head.worker;
      view.hold = context_.database.HoldOf(view.spec->RequestFor(head.record->feed_id));
      AddShards(view, *MakeRemoteShards(context_, id, nullptr), context_.database);
      return view;
    };
    Result<JobView> view = read();
    if (!view) view = JobView::Unreadable(view.error());
    view->id = id;
    return *view;
  }

  WorkerContext context_;
  SharedConnections connections_{context_};
  ChildStop stop_;
  const GraceStop leaving_{stop_.token(), kLeaveGrace};
  std::unique_ptr<Lease> lease_;
  std::optional<WorkerSession> session_;
  std::atomic<int64_t> lease_id_ = 0;  // Zero while there is no WorkerSession.
  std::jthread worker_;                // Last, since the thread uses the other members.
};

}  // namespace

std::unique_ptr<Jobs> MakeJobs(const Config& config, std::string address, SourceDatabase& database,
                               Budgets& budgets, Specify specify, const std::stop_token& stop) {
  return std::make_unique<ClusterJobs>(config, std::move(address), database, budgets,
                                       std::move(specify), stop);
}

}  // namespace tidemark::cluster
