#include "job/view.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "feed/meter.h"

namespace tidemark {
namespace {

using enum JobState;

bool IsInTrouble(const JobView& job) {
  return job.activity.trouble && job.activity.trouble->is_current;
}

bool WaitsForDisk(const JobView& job) {
  return IsInTrouble(job) && job.activity.trouble->error.kind == ErrorKind::kDiskFull;
}

std::optional<std::string> WithoutWorker(const JobView& job) {
  if (!job.spec->options.job.is_leased) return std::nullopt;
  if (job.worker.empty()) return "it";
  for (const ShardView& shard : job.shards) {
    if (shard.worker.empty()) return shard.label;
  }
  return std::nullopt;
}

Timestamp ReachedBy(const JobRecord& record) {
  return std::max(record.checkpoint.start, record.checkpoint.frontier);
}

// A shard that is still being added holds the job's progress at the time of its admission.
Timestamp ReachedBy(const ShardView& shard, const JobRecord& head) {
  return shard.record != nullptr && shard.record->exists_at_source() ? ReachedBy(*shard.record)
                                                                     : head.not_before;
}

std::string Held(const JobView& job) {
  if (job.hold.empty()) return "its checkpoint, and any history after that";
  return fmt::format(
      "the {} {}{}{}", job.spec->source.hold_noun, job.hold,
      job.shards.empty() ? "" : " and one on each further shard",
      job.activity.wal_bytes ? ", with " + FormatBytes(*job.activity.wal_bytes) + " of log" : "");
}

std::string Doing(const JobView& job) {
  if (!job.record->is_created()) return "starting";
  if (const auto unrun = WithoutWorker(job)) return "waiting for a worker to take " + *unrun;
  if (WaitsForDisk(job)) {
    return "the disk is full; it goes on by itself once there is room: " +
           job.activity.trouble->error.ToString();
  }
  if (IsInTrouble(job)) {
    const Error& error = job.activity.trouble->error;
    return (error.retry == Retry::kWithBackoff ? "retrying: " : "stalled: ") + error.ToString();
  }
  if (const auto stage = job.stalled_at())
    return fmt::format("stalled: it waits for its {}", *stage);
  if (const auto& tables = job.activity.tables_in_trouble; !tables.empty()) {
    return tables.front().ToString() +
           (tables.size() == 1 ? "" : " (the log has the other tables that wait)");
  }
  if (job.activity.scan) return fmt::format("scanning: {:.0f}%", 100 * job.activity.scan->share());
  const Timestamp frontier = job.frontier();
  return frontier.is_zero() ? "scanning" : "running: resolved=" + frontier.ToString();
}

}  // namespace

void Activity::NoteTrouble(const std::optional<Trouble>& other) {
  if (other && (!trouble || std::tie(other->is_current, other->at) >
                                std::tie(trouble->is_current, trouble->at)))
    trouble = other;
}

JobView JobView::Unreadable(const Error& reason) {
  return {.record =
              std::make_shared<JobRecord>(JobRecord{.state = kFailed, .error = reason.ToString()})};
}

Timestamp JobView::frontier() const {
  Timestamp lowest = record->checkpoint.frontier;
  for (const ShardView& shard : shards) {
    lowest =
        std::min(lowest, shard.record == nullptr ? Timestamp{} : shard.record->checkpoint.frontier);
  }
  return lowest;
}

const ShardView* JobView::slowest_shard() const {
  const auto reached = [this](const ShardView& shard) { return ReachedBy(shard, *record); };
  return shards.empty() ? nullptr : &*std::ranges::min_element(shards, {}, reached);
}

Timestamp JobView::reached() const {
  return shards.empty() ? ReachedBy(*record) : ReachedBy(*slowest_shard(), *record);
}

std::optional<Duration> JobView::lag() const {
  if (record->has_ended() || !record->is_created()) return std::nullopt;
  return Duration(std::max<int64_t>(0, Timestamp::Now().wall_nanos - reached().wall_nanos));
}

std::optional<std::string_view> JobView::stalled_at() const {
  if (record->state != kRunning || !record->is_created()) return std::nullopt;
  if (activity.pace.stalled_at) return NameOf(*activity.pace.stalled_at);
  if (const auto& trouble = activity.owner_trouble;
      trouble && trouble->is_current &&
      Duration(Timestamp::Now().wall_nanos - trouble->since.wall_nanos) >= kStallTime) {
    return NameOf(Stage::kSink);
  }
  const bool is_late = *lag() >= kStallTime + spec->options.feed.checkpoint_interval;
  return is_late && WithoutWorker(*this) ? std::optional("worker") : std::nullopt;
}

std::vector<std::string> JobView::TableNames() const {
  std::vector<std::string> names;
  for (const FeedTable& table : record->tables) {
    std::string name = table.name.ToString();
    if (names.empty() || names.back() != name) names.push_back(std::move(name));
  }
  return names;
}

std::string_view JobView::Status() const {
  switch (record->state) {
    case kRunning:
      if (!record->is_created()) return "pending";
      return WaitsForDisk(*this) ? "paused" : "running";
    case kPaused:
      return activity.is_delivering ? "pause-requested" : "paused";
    case kFailed:
      return "failed";
    case kCanceled:
      return record->released ? "canceled" : "cancel-requested";
    case kSucceeded:
      return "succeeded";
  }
  return "";
}

std::string JobView::RunningStatus() const {
  if (record->released || spec == nullptr) return "";
  if (record->has_ended()) return "waiting for the source, to give up " + Held(*this);
  std::string text =
      record->state == kRunning
          ? Doing(*this)
          : fmt::format("still holds {}; RESUME JOB {} goes on, and CANCEL JOB {} frees that",
                        Held(*this), id, id);
  if (activity.retention_warning) text += "; warning: " + activity.retention_warning->cause;
  if (activity.missing_tables) text += "; warning: " + *activity.missing_tables;
  return text;
}

}  // namespace tidemark
