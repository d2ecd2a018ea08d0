#include "store/timeline.h"

#include <fmt/core.h>

#include <algorithm>

#include "sql/sqlstate.h"

namespace tidemark::store {
namespace {

Result<std::map<std::string, Timestamp>> ReadTimestamps(Engine& engine, std::string_view prefix) {
  TM_ASSIGN(const auto entries, engine.ReadMeta(prefix));
  std::map<std::string, Timestamp> timestamps;
  for (const auto& [name, text] : entries) {
    const auto timestamp = Timestamp::Parse(text);
    if (!timestamp) return Error{"the store's clock is damaged", "restore the store from a copy"};
    timestamps.emplace(name, *timestamp);
  }
  return timestamps;
}

}  // namespace

Timeline::Hold::~Hold() {
  if (timeline_ == nullptr) return;
  const std::lock_guard lock(timeline_->mutex_);
  timeline_->holds_.erase(place_);
}

Timeline::Timeline(Engine& engine, std::function<Timestamp()> wall, Timestamp ceiling)
    : engine_(engine),
      wall_(std::move(wall)),
      clock_(ceiling, MonotonicNow(), [&engine](Timestamp next) {
        return engine.WriteMeta(meta::kClockCeiling, next.ToString(), true);
      }) {}

// Lowers the clock's ceiling to the last reading, so that the next start is not ahead of the wall
// clock.
Timeline::~Timeline() {
  (void)engine_.WriteMeta(meta::kClockCeiling, clock_.last().ToString(), true);
}

Result<std::unique_ptr<Timeline>> Timeline::Open(Engine& engine, std::function<Timestamp()> wall,
                                                 Timestamp read_through) {
  TM_ASSIGN(auto ceiling, ReadTimestamps(engine, meta::kClockCeiling));
  if (ceiling[""] < read_through) {
    return Error{
        fmt::format(
            "the store ends before {}, which a job has already sent, so it has lost commits",
            read_through.ToReadable()),
        "restore the whole state directory from one copy, or remove the files of its jobs"};
  }
  TM_ASSIGN(auto threshold, ReadTimestamps(engine, meta::kGcThreshold));
  std::unique_ptr<Timeline> timeline(new Timeline(engine, std::move(wall), ceiling[""]));
  TM_ASSIGN(timeline->protections_, ReadTimestamps(engine, meta::kProtection));
  TM_TRY(timeline->clock_.Tick(timeline->wall_(), MonotonicNow()));
  engine.SetGcThreshold(timeline->threshold_ = threshold[""]);
  return timeline;
}

Timestamp Timeline::HighWaterLocked() {
  if (oldest_in_flight_) return oldest_in_flight_->Prev();
  // With a disk that takes no writes, time stands still and reads go on.
  return clock_.Tick(wall_(), MonotonicNow()).value_or(clock_.last());
}

Timestamp Timeline::HighWater() {
  const std::lock_guard lock(mutex_);
  return HighWaterLocked();
}

Result<Timestamp> Timeline::UnusedTimestamp() {
  const std::lock_guard lock(mutex_);
  return clock_.Tick(wall_(), MonotonicNow());
}

Timeline::Hold Timeline::HoldNow() {
  const std::lock_guard lock(mutex_);
  return {*this, HighWaterLocked()};
}

Result<Timeline::Hold> Timeline::HoldAt(Timestamp timestamp, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  // Tick only if needed: a tick may write, and the past has to be readable on a full disk.
  if (timestamp > clock_.last()) TM_TRY(clock_.Tick(wall_(), MonotonicNow()));
  if (timestamp > clock_.last()) {
    return SqlError(sqlstate::kBadParameterValue,
                    fmt::format("{} is in the future", timestamp.ToReadable()),
                    "give a time that has passed, such as '-10s'");
  }
  const auto is_readable = [&] { return !oldest_in_flight_ || timestamp < *oldest_in_flight_; };
  if (!commits_ended_.wait(lock, stop, [&] { return is_readable() || failure_; })) return Stopped();
  if (!is_readable()) return *failure_;
  if (timestamp >= threshold_) return Hold(*this, timestamp);
  return SqlError(sqlstate::kSnapshotTooOld,
                  fmt::format("{} is older than the history, which starts at {}",
                              timestamp.ToReadable(), threshold_.ToReadable()),
                  "give a later time, or scan the table; --retention sets how much is kept");
}

Result<std::vector<Timestamp>> Timeline::BeginCommits(size_t count) {
  const std::lock_guard lock(mutex_);
  if (failure_) return *failure_;
  TM_CHECK(!oldest_in_flight_);
  std::vector<Timestamp> timestamps(count);
  for (Timestamp& timestamp : timestamps) {
    TM_ASSIGN(timestamp, clock_.Tick(wall_(), MonotonicNow()));
  }
  oldest_in_flight_ = timestamps.front();
  return timestamps;
}

void Timeline::EndCommits() {
  const std::lock_guard lock(mutex_);
  oldest_in_flight_.reset();
  commits_ended_.notify_all();
}

void Timeline::AbandonCommits(Error failure) {
  const std::lock_guard lock(mutex_);
  failure_ = std::move(failure);
  commits_ended_.notify_all();
}

Status Timeline::Protect(const std::string& name, Timestamp timestamp) {
  std::unique_lock lock(mutex_);
  const auto [entry, is_new] = protections_.emplace(name, timestamp);
  const Timestamp before = std::exchange(entry->second, timestamp);
  lock.unlock();
  constexpr int64_t kStepNanos = Duration(std::chrono::minutes(1)).count();
  if (!is_new && before.wall_nanos / kStepNanos == timestamp.wall_nanos / kStepNanos) return {};
  return engine_.WriteMeta(meta::Key(meta::kProtection, name), timestamp.ToString(), is_new);
}

Status Timeline::Unprotect(const std::string& name) {
  Batch batch(engine_);
  batch.DeleteMeta(meta::Key(meta::kProtection, name));
  TM_TRY(batch.Write(true));
  const std::lock_guard lock(mutex_);
  protections_.erase(name);
  return {};
}

std::vector<std::string> Timeline::Protections() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, timestamp] : protections_) names.push_back(name);
  return names;
}

Result<std::optional<Timestamp>> Timeline::RaiseThreshold(Duration retention, Duration step) {
  std::unique_lock lock(mutex_);
  // Start from the wall clock, so that an idle store does not have to tick. The high-water mark
  // caps the result below.
  Timestamp next{wall_().wall_nanos - retention.count()};
  if (!holds_.empty()) next = std::min(next, *holds_.begin());
  for (const auto& [name, timestamp] : protections_) next = std::min(next, timestamp);
  if (next.wall_nanos - threshold_.wall_nanos < step.count()) return std::optional<Timestamp>();
  next = std::min(next, HighWaterLocked());
  if (next <= threshold_) return std::optional<Timestamp>();
  threshold_ = next;
  lock.unlock();
  TM_TRY(engine_.WriteMeta(meta::kGcThreshold, next.ToString(), true));
  engine_.SetGcThreshold(next);
  return std::optional(next);
}

}  // namespace tidemark::store
