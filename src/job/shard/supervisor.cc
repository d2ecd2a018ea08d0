#include "job/shard/supervisor.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "base/backoff.h"
#include "base/contained.h"
#include "base/log.h"
#include "job/shard/admission.h"
#include "job/shard/resolver.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

class Supervisor {
 public:
  Supervisor(const JobSpec& spec, JobContext& context, ShardGroup& group,
             const std::function<Status()>& on_created, const std::stop_token& stop)
      : spec_(spec),
        context_(context),
        group_(group),
        on_created_(on_created),
        running_(stop),
        is_created_(head()->is_created()) {}
  ~Supervisor() {
    running_.Stop();
    group_.Join();
  }

  JobEnd Run() {
    Status status = Contained([this]() -> Status {
      TM_TRY(Admit());
      Start();
      return Watch();
    });
    return {std::move(status), started_};
  }

 private:
  std::shared_ptr<const JobRecord> head() const { return context_.saved.record(); }

  Status Admit() {
    while (true) {
      Status admitted = AdmitShards(spec_, context_, group_, running_.token());
      if (admitted || !is_created_ || !WaitsOut(admitted.error())) return admitted;
      TM_TRY(Sleep(backoff_.Next(), running_.token()));
    }
  }

  bool WaitsOut(const Error& error) {
    if (error.retry != Retry::kWithBackoff || error.stopped() || !spec_.is_durable()) return false;
    LogWarning(error.In("retrying"));
    context_.owner_trouble.Note(error);
    return true;
  }

  void Start() {
    context_.owner_trouble.Recover();
    const ShardAssignment assignment{std::make_shared<JobSpec>(spec_), head(), context_.job_id,
                                     [this] { return is_created_.load(); }, context_.rescans};
    resumes_ = assignment.head->resumes;
    started_ = is_created_;
    if (is_created_)
      LogInfo("resuming feed {} on {} shards", assignment.head->feed_id, assignment.head->shards);
    group_.Start(assignment, running_.token());
    first_ = std::jthread([this, assignment] {
      const auto end = RunShard(assignment, 0, context_, running_.token());
      const std::lock_guard lock(mutex_);
      first_end_ = end;
    });
  }

  Result<std::vector<ShardView>> ViewShards() {
    std::unique_lock lock(mutex_);
    std::vector<ShardView> shards{{head(), {.end = first_end_}}};
    lock.unlock();
    for (uint32_t shard = 1; shard < shards.front().record->shards; ++shard) {
      TM_ASSIGN(ShardView view, group_.ViewOf(shard));
      if (view.activity.end && view.activity.end->resumes != resumes_) view.activity.end.reset();
      shards.push_back(std::move(view));
    }
    return shards;
  }

  Status Watch() {
    const std::stop_token stop = running_.token();
    const Duration rest =
        std::clamp<Duration>(spec_.options.feed.checkpoint_interval / 10, 5ms, 50ms);
    TM_ASSIGN(std::vector<ShardView> shards, ViewShards());
    Resolver resolver(spec_, context_, ResolvedOver(shards, false));
    for (Instant retry_at;;) {
      TM_ASSIGN(const bool have_finished, HaveFinished(shards));
      if (MonotonicNow() >= retry_at) {
        Status done = Record(shards);
        if (done && is_created_) done = resolver.Advance(shards, have_finished, stop);
        if (done && have_finished) return {};
        if (!done && !WaitsOut(done.error())) return done;
        if (!done) retry_at = MonotonicNow() + backoff_.Next();
        if (done && context_.owner_trouble.Recover()) backoff_.Reset();
      }
      TM_TRY(Sleep(rest, stop));
      TM_ASSIGN(shards, ViewShards());
    }
  }

  Result<bool> HaveFinished(const std::vector<ShardView>& shards) {
    bool have_finished = true;
    for (uint32_t shard = 0; shard < shards.size(); ++shard) {
      const auto& end = shards[shard].activity.end;
      have_finished &= end.has_value();
      if (!end || !end->failure) continue;
      started_ &= end->started;
      return end->failure->In(context_.database.Shard(shard).Label());
    }
    return have_finished;
  }

  // Saves that all shards exist, and that all have taken up the last alteration.
  Status Record(const std::vector<ShardView>& shards) {
    const JobRecord& seen = *shards.front().record;
    const auto exists = [](const ShardView& shard) {
      return shard.record != nullptr && shard.record->exists_at_source();
    };
    if (!std::ranges::all_of(shards, exists)) return {};
    const bool have_altered = std::ranges::all_of(shards, [&](const ShardView& shard) {
      return shard.record->alterations == seen.alterations;
    });
    if (seen.formed == seen.shards && (seen.staged.empty() || !have_altered)) return {};
    TM_TRY(context_.saved.Update([&](JobRecord& record) {
      record.formed = record.shards;
      if (have_altered) record.staged.clear();
      return Status();
    }));
    if (is_created_) return {};
    started_ = true;
    LogInfo("started feed {} on {} shards", seen.feed_id, seen.shards);
    if (on_created_) TM_TRY(on_created_());
    is_created_ = true;
    return {};
  }

  const JobSpec& spec_;
  JobContext& context_;
  ShardGroup& group_;
  const std::function<Status()>& on_created_;
  ChildStop running_;
  std::atomic<bool> is_created_;
  bool started_ = false;
  uint32_t resumes_ = 0;
  Backoff backoff_;
  std::mutex mutex_;
  std::optional<Activity::End> first_end_;
  std::jthread first_;  // Last, since the thread uses the other members.
};

}  // namespace

JobEnd RunShards(const JobSpec& spec, JobContext& context, ShardGroup& group,
                 const std::function<Status()>& on_created, const std::stop_token& stop) {
  return Supervisor(spec, context, group, on_created, stop).Run();
}

}  // namespace tidemark
