#include "cluster/claimed_state.h"

#include "base/log.h"
#include "cluster/keys.h"
#include "cluster/lease.h"

namespace tidemark::cluster {
namespace {

using namespace std::chrono_literals;

class RemoteShards final : public ShardGroup {
 public:
  RemoteShards(WorkerContext& context, int64_t job, ClaimedState* state)
      : context_(context), job_(job), state_(state) {}

  Result<ShardView> ViewOf(uint32_t shard) override { return context_.cache.ViewOf({job_, shard}); }
  void Start(const ShardAssignment& /*assignment*/, const std::stop_token& /*stop*/) override {}
  void Join() override {}

  // A shard is claimed only while its job is saved as running.
  Status AwaitRest(const std::stop_token& stop) override {
    TM_TRY(context_.replica.Sync(stop));
    while (!stop.stop_requested()) {
      const uint64_t version = context_.replica.version();
      const auto cluster = context_.cache.state();
      const auto claim = cluster->claims.lower_bound({job_, 1});
      if (const auto job = cluster->jobs.find(job_);
          job != cluster->jobs.end() && job->second.is_running) {
        return Error{"the job is saved as running", "try again", Retry::kWithBackoff};
      }
      if (claim == cluster->claims.end() || claim->first.job != job_) return {};
      context_.replica.AwaitChange(version, kForever, stop);
    }
    return Stopped();
  }

  Status Remove() override { return state_->RemoveShards(); }

 private:
  WorkerContext& context_;
  const int64_t job_;
  ClaimedState* const state_;
};

}  // namespace

Result<std::optional<JobRecord>> ClaimedState::Load() {
  const std::lock_guard lock(mutex_);
  revision_ = context_.replica.Find(keys::RecordStart(unit_)).modified;
  TM_ASSIGN(const auto record, context_.cache.RecordOf(unit_));
  return record == nullptr ? std::nullopt : std::optional(*record);
}

Status ClaimedState::Save(const JobRecord& record) {
  const std::lock_guard lock(mutex_);
  const std::string text = SerializeRecord(record);
  const auto encoded = [this](const std::string& key, std::string_view part) {
    return Change{key, context_.codec.Encode(key, part)};
  };
  // A write that fails may have been applied, so the next one assumes nothing.
  CheckpointSplitter splitter = std::exchange(splitter_, {});
  const auto [start, rest] = splitter.Split(text);
  std::vector<Change> changes{encoded(keys::RecordStart(unit_), start)};
  if (rest) changes.push_back(encoded(keys::RecordRest(unit_), *rest));
  Summary summary = Summary::Of(record);
  if (std::exchange(summary_, {}) != summary && unit_.shard == 0)
    changes.push_back({keys::Summary(unit_.job), Serialize(summary)});
  TM_TRY(Write(changes));
  splitter_ = std::move(splitter);
  summary_ = std::move(summary);
  return {};
}

Status ClaimedState::Remove() {
  const std::lock_guard lock(mutex_);
  return Write({{keys::Records(unit_.job)}, {keys::Summary(unit_.job)}});
}

Status ClaimedState::RemoveShards() {
  const std::lock_guard lock(mutex_);
  return Write({{keys::ShardRecords(unit_.job)}});
}

// The second guard keeps a write that was delayed from undoing a later one.
Status ClaimedState::Write(const std::vector<Change>& changes) {
  const std::string claim = keys::Claim(unit_);
  const std::string start = keys::RecordStart(unit_);
  for (const Instant deadline = MonotonicNow() + Lease::kTimeToLive;;) {
    auto outcome = context_.etcd.Commit(
        {{claim, Guard::kCreated, fencing_token_}, {start, Guard::kModified, revision_}}, changes,
        held_);
    if (!outcome) {
      if (outcome.error().retry != Retry::kWithBackoff) return outcome.error();
      // The write may have been applied, so give up the unit and have its record read anew.
      if (MonotonicNow() > deadline) {
        LogWarning(outcome.error().In("cannot save the job"));
        break;
      }
      TM_TRY(Sleep(200ms, held_));
    } else if (outcome->is_applied) {
      if (changes.front().key == start) revision_ = outcome->revision;
      return {};
    } else if (outcome->guarded[claim].created == fencing_token_) {
      revision_ = outcome->guarded[start].modified;
    } else {
      break;
    }
  }
  on_fenced_();
  return Stopped();
}

std::unique_ptr<ShardGroup> MakeRemoteShards(WorkerContext& context, int64_t job,
                                             ClaimedState* state) {
  return std::make_unique<RemoteShards>(context, job, state);
}

}  // namespace tidemark::cluster
