#include "source/postgres/capture/keeper.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/contained.h"
#include "base/log.h"
#include "base/wait.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;
using changelog::Segment;

constexpr Duration kWriteInterval = 1s;
constexpr Duration kSyncInterval = 200ms;
// A log that ends with its process is written only if its feed makes no room for this long.
constexpr Duration kSpillPatience = 200ms;
// How long the capture waits for room before it moves a feed. A feed that is only slow gets longer.
constexpr Duration kStoppedPatience = 500ms;
constexpr Duration kSlowPatience = 3s;
constexpr std::array kWarningShares{0.5, 0.75, 0.9};
constexpr double kCalmShare = 0.4;

bool IsNeeded(const Segment& segment, const std::optional<Lsn>& lowest) {
  return lowest && segment.IsNeededFrom(lowest->value);
}

}  // namespace

void Keeper::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const Result<Instant> due = Contained([&]() -> Result<Instant> { return Round(stop); });
    if (!due) LogWarning(due.error().In("cannot keep the change log"));
    // However many checkpoints and blocks come, the rounds take little time.
    (void)Sleep(2ms, stop);
    std::unique_lock lock(mutex_);
    woken_.wait_until(lock, stop, due.value_or(MonotonicNow() + 1s), [this] { return is_woken_; });
    is_woken_ = false;
  }
}

void Keeper::Finish() {
  std::unique_lock lock = Pause();
  write_due_ = sync_due_ = {};
  move_due_ = Instant::max();
  lock.unlock();
  (void)Contained([this]() -> Result<Instant> { return Round({}); });
}

void Keeper::Wake() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_woken_, true)) woken_.notify_one();
}

Keeper::Holds Keeper::ReadHolds() const {
  Holds holds;
  const Lsn newest{parts_.changes.newest().position};
  for (const Member::State& member : parts_.members.States()) {
    if (member.interest != nullptr && !member.checkpoint) continue;
    const Lsn position = member.checkpoint.value_or(Position()).lsn;
    // A feed that waits for the log to reach its checkpoint needs nothing of it yet.
    holds.are_reading &= member.is_reading || position > newest;
    if (holds.lowest && *holds.lowest <= position) continue;
    holds.lowest = position;
    holds.job_id = member.job_id;
  }
  return holds;
}

Instant Keeper::Round(const std::stop_token& stop) {
  const std::unique_lock lock = Pause();
  const Holds holds = ReadHolds();
  const Instant now = MonotonicNow();
  const bool is_thorough = parts_.is_lasting && now >= write_due_;
  // What is dropped of the changes must still be in the slot. Dropped values lose nothing, since a
  // feed then reads their rows again.
  const bool is_in_slot = !holds.lowest || *holds.lowest >= parts_.confirmation.lsn();
  const Status changes = Store(parts_.changes, holds, holds.are_reading && is_in_slot, is_thorough);
  // The slot cannot give a value again, so those that history needs are written at once.
  const Status values =
      Store(parts_.values, holds, holds.are_reading, is_thorough || keeps_history());
  Confirm(holds, !changes);
  if (parts_.is_lasting && (is_thorough || parts_.space.is_short())) {
    TrimHistory(parts_.changes, holds);
    TrimHistory(parts_.values, holds);
  }
  if (now >= write_due_) {
    write_due_ = now + kWriteInterval;
    Warn(holds);
  }

  const bool is_waiting = parts_.changes.writer_wait() || parts_.values.writer_wait();
  if (is_waiting && (!changes || !values)) {
    Relieve(!changes ? changes.error() : values.error(), stop);
  } else if (blocked_since_ && now > blocked_at_ + 2s) {
    blocked_since_.reset();
    const std::lock_guard posted(mutex_);
    if (std::exchange(blockage_, std::nullopt)) LogInfo("the change log has room again");
  }
  if (is_waiting) return now + 50ms;
  return wants_sync_ ? std::min(write_due_, sync_due_) : write_due_;
}

// Returns why the log's blocks cannot be written, if they cannot.
Status Keeper::Store(changelog::Log& log, const Holds& holds, bool may_shed, bool is_thorough) {
  const auto is_unneeded = [&](const Segment& segment) { return !IsNeeded(segment, holds.lowest); };
  const auto any = [](const Segment& /*segment*/) { return true; };
  if (!parts_.is_lasting) {
    log.SetShedding(may_shed);
    if (may_shed) log.Trim(any);
    if (log.files().count() == 0 && log.writer_wait() < kSpillPatience) return {};
  }
  Status stored = log.Persist(is_thorough, parts_.share());
  while (!stored && (parts_.changes.Trim(is_unneeded, 1) || parts_.values.Trim(is_unneeded, 1) ||
                     (may_shed && log.Trim(any, 1)))) {
    stored = log.Persist(is_thorough, parts_.share());
  }
  if (parts_.is_lasting) log.SetShedding(may_shed && !stored);
  return stored;
}

void Keeper::TrimHistory(changelog::Log& log, const Holds& holds) {
  const std::optional<changelog::Place> end = parts_.changes.end();
  if (!end) return;
  const Timestamp oldest{end->mark.time.wall_nanos - parts_.retention.count()};
  bool gives_way = parts_.space.is_short();
  log.Trim([&](const Segment& segment) {
    return log.files().count() > 1 && !IsNeeded(segment, holds.lowest) &&
           (segment.last.mark.time <= oldest || std::exchange(gives_way, false));
  });
}

void Keeper::Confirm(const Holds& holds, bool is_starved) {
  wants_sync_ = false;
  const std::optional<changelog::Place> end = parts_.changes.end();
  if (!holds.lowest || !end) return;
  const Lsn confirmed = parts_.confirmation.lsn();
  const Lsn newest{end->mark.position};
  const Lsn lowest = std::min(*holds.lowest, newest);
  const bool is_behind = newest.value - lowest.value >= kSlotLagMax;
  // History must have no hole after a crash, so the slot waits for it too.
  if (!parts_.is_lasting || is_starved || (!is_behind && !keeps_history()))
    return parts_.confirmation.Raise(lowest);

  const auto oldest = is_behind ? parts_.changes.oldest() : std::nullopt;
  const bool stands_in = oldest && oldest->mark.position <= std::max(lowest, confirmed).value;
  const Lsn goal = stands_in ? newest : lowest;
  const auto synced = [&] {
    const std::optional<changelog::Place> place = parts_.changes.files().synced();
    return Lsn{place && (!stands_in || place->offset >= oldest->offset) ? place->mark.position : 0};
  };
  if (goal <= confirmed) return;
  wants_sync_ = synced() < goal;
  if (wants_sync_ && MonotonicNow() >= sync_due_) {
    (void)parts_.changes.Persist(true, parts_.share());
    const Status done = parts_.changes.Sync();
    if (!done && !has_failed_sync_) LogWarning(done.error());
    has_failed_sync_ = !done;
    sync_due_ = MonotonicNow() + kSyncInterval;
    wants_sync_ = false;
  }
  parts_.confirmation.Raise(has_failed_sync_ ? lowest : std::min(goal, synced()));
}

// The members that keep the healthy ones from going on. Empty if no member is healthy.
Members::List Keeper::FindHolders() const {
  const uint64_t newest = parts_.changes.newest().position;
  const uint64_t lowest = std::min(ReadHolds().lowest.value_or(Lsn{}).value, newest);
  const Lsn middle{lowest + (newest - lowest) / 2};
  Members::List all;
  Members::List oldest;
  bool has_healthy = false;
  for (const auto& member : parts_.members.list()) {
    const Member::State state = member->state();
    const Lsn position = state.checkpoint.value_or(Position()).lsn;
    const bool is_new = state.interest != nullptr && !state.checkpoint;
    const bool is_ahead = state.is_attached && position.value > newest;
    const bool keeps_up =
        is_ahead || (state.is_reading && member->was_idle_lately() &&
                     (position >= parts_.confirmation.lsn() || position > middle));
    has_healthy |= member->is_durable() && (is_new ? state.is_attached : keeps_up);
    if (is_new || keeps_up) continue;
    all.push_back(member);
    if (position <= middle) oldest.push_back(member);
  }
  if (!has_healthy) return {};
  return oldest.empty() || parts_.changes.files().count() < 4 ? all : oldest;
}

void Keeper::Relieve(const Error& cause, const std::stop_token& stop) {
  const Instant now = blocked_at_ = MonotonicNow();
  if (!blocked_since_) blocked_since_ = now;
  if (now < *blocked_since_ + kStoppedPatience || now < move_due_) return;
  Error blockage = cause.In(
      "the change log is full, so the capture waits and its slot keeps the "
      "server's log");
  const Members::List holders = parts_.move ? FindHolders() : Members::List();
  const auto is_reading = [](const auto& member) { return member->state().is_reading; };
  if (now < *blocked_since_ + kSlowPatience && std::ranges::all_of(holders, is_reading)) return;
  if (!holders.empty()) {
    const Status moved = parts_.move(holders, stop);
    if (moved) blocked_since_ = MonotonicNow();
    if (moved || moved.error().stopped()) return;
    move_due_ = MonotonicNow() + 5s;
    blockage.cause += "; the feeds that hold it cannot be moved: " + moved.error().cause;
  }
  const std::lock_guard lock(mutex_);
  if (!blockage_ || blockage_->cause != blockage.cause) LogWarning(blockage.In(parts_.name));
  blockage_ = std::move(blockage);
}

void Keeper::Warn(const Holds& holds) {
  const uint64_t bytes = holds.lowest ? BytesFrom(*holds.lowest) : 0;
  const double share = static_cast<double>(bytes) / static_cast<double>(std::max<size_t>(
                                                        parts_.space.monitor().limit_bytes(), 1));
  if (share < kCalmShare) warnings_ = 0;
  const auto due =
      static_cast<int>(std::ranges::upper_bound(kWarningShares, share) - kWarningShares.begin());
  const std::optional<Error> warning = WarningFor(bytes);
  if (due <= warnings_ || !warning) return;
  warnings_ = due;
  LogWarning(holds.job_id == 0 ? *warning : warning->In(fmt::format("job {}", holds.job_id)));
}

std::optional<Error> Keeper::WarningFor(uint64_t bytes) const {
  const size_t limit = parts_.space.monitor().limit_bytes();
  if (bytes == 0 ||
      static_cast<double>(bytes) < kWarningShares.front() * static_cast<double>(limit))
    return std::nullopt;
  return Error{fmt::format("the feed holds {} of the change log, and --max-log is {}, beyond which "
                           "it holds the server's log",
                           FormatBytes(bytes), FormatBytes(limit)),
               "get it moving, or raise --max-log"};
}

std::optional<Error> Keeper::blockage() const {
  const std::lock_guard lock(mutex_);
  return blockage_;
}

uint64_t Keeper::BytesFrom(Lsn position) const {
  return parts_.changes.files().BytesFrom(position.value) +
         parts_.values.files().BytesFrom(position.value);
}

}  // namespace tidemark::pg
