#include "job/shard/shard.h"

#include <fmt/core.h>

#include "base/log.h"
#include "job/watchdog.h"

namespace tidemark {

std::string ShardId(const std::string& feed_id, uint32_t shard) {
  return shard == 0 ? feed_id : fmt::format("{}_{}", feed_id, shard);
}

Result<JobRecord> ShardRecord(const JobRecord& head, uint32_t shard, const JobRecord* saved) {
  const std::string id = ShardId(head.feed_id, shard);
  if (saved != nullptr && saved->feed_id != id) {
    return Error{
        "its saved checkpoint belongs to another feed",
        fmt::format(
            "drop that one's slot with tidemark drop --slot tidemark_{}, and remove the file",
            saved->feed_id)};
  }
  if (shard < head.formed && (saved == nullptr || !saved->exists_at_source())) {
    return Error{"its saved checkpoint is gone",
                 "restore it from a copy; or end the feed, and create it again", Retry::kNever};
  }
  if (saved == nullptr) {
    return JobRecord{.feed_id = id,
                     .created = head.created,
                     .fixed_options = head.fixed_options,
                     .not_before = head.not_before,
                     .alterations = head.alterations};
  }
  JobRecord record = *saved;
  if (record.alterations == head.alterations) return record;
  if (shard > head.staged.size()) {
    return Error{"its saved checkpoint is from before the last ALTER CHANGEFEED",
                 "restore the state as a whole; or end the feed, and create it again",
                 Retry::kNever};
  }
  record.alterations = head.alterations;
  record.destination = head.destination;
  record.tables = head.staged[shard - 1].tables;
  record.checkpoint = head.staged[shard - 1].checkpoint;
  return record;
}

Status CheckShardCount(const JobRecord& head, const SourceDatabase& database) {
  if (head.released || head.shards <= database.shards()) return {};
  return Error{fmt::format("the feed has {} shards, and SOURCE and --shard name {}", head.shards,
                           database.shards()),
               "give them all, in the order that they were added; a shard cannot be removed"};
}

std::optional<Activity::End> RunShard(const ShardAssignment& assignment, uint32_t shard,
                                      JobContext& context, const std::stop_token& stop) {
  const std::string job = JobName(assignment.job_id);
  SetLogContext(job + (job.empty() ? "" : ", ") + context.database.Shard(shard).Label());
  context.job_id = assignment.job_id;
  // Once the feed is created, the other shards go on while this one is down.
  context.retries_from_start = assignment.head->is_created();
  const std::function<Status()> await_others = [&]() -> Status {
    while (!assignment.is_created()) TM_TRY(Sleep(std::chrono::milliseconds(10), stop));
    return {};
  };
  const auto saved = context.saved.record();
  if (saved->exists_at_source() && !await_others()) return std::nullopt;
  const JobEnd end = RunAttempts(assignment.spec->OnShard(shard), context, await_others, stop);
  if (!end.status && (end.status.error().stopped() || stop.stop_requested())) return std::nullopt;
  return Activity::End{assignment.head->resumes,
                       end.status ? std::nullopt : std::optional(end.status.error()), end.started};
}

Result<std::unique_ptr<Shard>> Shard::Open(uint32_t number, StateStore& state,
                                           SourceDatabase& database, Budgets& budgets) {
  TM_ASSIGN(const auto saved, state.Load());
  return std::unique_ptr<Shard>(
      new Shard(number, saved.value_or(JobRecord()), state, database, budgets));
}

std::shared_ptr<const JobRecord> Shard::saved() const {
  auto record = context_.saved.record();
  return record->is_saved() ? record : nullptr;
}

Status Shard::Adopt(const JobRecord& head) {
  TM_ASSIGN(const JobRecord next, ShardRecord(head, number_, saved().get()));
  if (next == *context_.saved.record()) return {};
  if (!next.is_saved()) {
    context_.saved.Force([&](JobRecord& record) { record = next; });
    return {};
  }
  return context_.saved.Update([&](JobRecord& record) {
    record = next;
    return Status();
  });
}

void Shard::Run(const ShardAssignment& assignment, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  end_.reset();
  is_delivering_ = true;
  lock.unlock();
  context_.trouble.Recover();
  context_.rescans = assignment.rescans;
  const Status adopted = Adopt(*assignment.head);
  std::optional<Activity::End> end;
  if (adopted) end = RunShard(assignment, number_, context_, stop);
  if (!adopted && !adopted.error().stopped()) end = {assignment.head->resumes, adopted.error()};
  lock.lock();
  end_ = end;
  is_delivering_ = false;
}

ShardView Shard::View() const {
  const std::lock_guard lock(mutex_);
  ShardView view{saved(), context_.activity()};
  view.activity.is_delivering = is_delivering_;
  view.activity.end = end_;
  return view;
}

}  // namespace tidemark
