#include "job/view.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace tidemark {
namespace {

using enum JobState;

Timestamp ReachedBy(const JobRecord& record) {
  return std::max(record.checkpoint.start, record.checkpoint.frontier);
}

// A shard that is still being added holds the job's progress at the time of its admission.
Timestamp ReachedBy(const ShardView& shard, const JobRecord& head) {
  return shard.record != nullptr && shard.record->exists_at_source() ? ReachedBy(*shard.record)
                                                                     : head.not_before;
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
      return waits_for_disk() ? "paused" : "running";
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

bool JobView::waits_for_disk() const {
  const Error* error = activity.current_error();
  return error != nullptr && error->kind == ErrorKind::kDiskFull;
}

std::string JobView::DescribeHold() const {
  if (hold.empty()) return "its checkpoint, and any history after that";
  return fmt::format(
      "the {} {}{}{}", spec->source.hold_noun, hold,
      shards.empty() ? "" : " and one on each further shard",
      activity.wal_bytes ? ", with " + FormatBytes(*activity.wal_bytes) + " of log" : "");
}

}  // namespace tidemark
