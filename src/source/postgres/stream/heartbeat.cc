#include "source/postgres/stream/heartbeat.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/contained.h"
#include "base/log.h"
#include "base/text.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/stream/standbys.h"

namespace tidemark::pg {

using namespace std::chrono_literals;

Heartbeat::Heartbeat(const Config& config, PromotionWatch& promotions, const std::stop_token& stop,
                     std::function<void()> on_failure)
    : config_(config),
      promotions_(promotions),
      stop_(stop),
      identity_(fmt::format("{} {} ", config.feed_id, RandomHex(16))),
      thread_([this, on_failure = std::move(on_failure),
               context = LogContext()](const std::stop_token& done) {
        SetLogContext(context);
        const Status status = Contained([&] { return Run(done); });
        if (status || status.error().stopped()) return;
        {
          const std::lock_guard lock(mutex_);
          failure_ = status.error();
        }
        on_failure();
      }) {}

Result<uint64_t> Heartbeat::BeatNow() {
  std::unique_lock lock(mutex_);
  const uint64_t number = started_ + 1;
  wants_beat_ = true;
  changed_.notify_all();
  if (!changed_.wait(lock, stop_, [&] { return committed_ >= number; })) return Stopped();
  return number;
}

void Heartbeat::Hasten() {
  const std::lock_guard lock(mutex_);
  wants_beat_ = true;
  changed_.notify_all();
}

uint64_t Heartbeat::Mark() {
  const std::lock_guard lock(mutex_);
  wants_marker_ = true;
  changed_.notify_all();
  return started_ + 1;
}

std::optional<uint64_t> Heartbeat::NumberOf(std::string_view content) const {
  if (!ConsumePrefix(content, identity_)) return std::nullopt;
  return ParseNumber<uint64_t>(content);
}

uint64_t Heartbeat::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

uint64_t Heartbeat::next() const {
  const std::lock_guard lock(mutex_);
  return started_ + 1;
}

std::optional<Error> Heartbeat::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

Status Heartbeat::Run(const std::stop_token& stop) {
  TM_ASSIGN(Connection connection, config_.Connect(Connection::Mode::kSql, stop));
  Instant due = MonotonicNow();
  Instant inspection_due = due;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, stop, std::min(due, inspection_due),
                        [&] { return wants_beat_ || wants_marker_; });
    const bool inspects = wants_beat_ || MonotonicNow() >= std::min(due, inspection_due);
    lock.unlock();
    if (inspects) {
      TM_TRY(Inspect(connection));
      inspection_due = MonotonicNow() + 1s;
    }
    lock.lock();
    const bool is_steady = std::exchange(wants_beat_, false) || MonotonicNow() >= due;
    if (!std::exchange(wants_marker_, false) && !is_steady) continue;
    const uint64_t number = ++started_;
    if (is_steady) latest_ = number;
    lock.unlock();
    TM_TRY(connection.Execute("SELECT pg_logical_emit_message(true, $1, $2::text)",
                              {std::string(kHeartbeatPrefix), ContentOf(number)}));
    // Counted from the commit, so that two heartbeats are at least an interval apart in feed time.
    if (is_steady) due = MonotonicNow() + UntilNextBeat();
    lock.lock();
    committed_ = number;
    changed_.notify_all();
  }
  return {};
}

Status Heartbeat::Inspect(Connection& connection) {
  TM_ASSIGN(const Standbys standbys, ReadStandbys(connection, config_.slot()));
  if (standbys.conflict) return *standbys.conflict;
  promotions_.Note(standbys);

  if (const auto done = unpublisher_.Take()) {
    const std::string error = *done ? "" : done->error().cause;
    if (std::exchange(unpublish_error_, error) != error && !*done) LogWarning(done->error());
  }
  if (!config_.owns_publication() || unpublisher_.is_busy()) return {};
  TM_ASSIGN(const bool has_unsafe, HasUnsafe(connection, config_.publication()));
  if (!has_unsafe) return {};
  unpublisher_.Start([this](const std::stop_token& stop) -> Result<bool> {
    TM_ASSIGN(Connection own, config_.Connect(Connection::Mode::kSql, stop));
    TM_ASSIGN(const bool has_found, UnpublishUnsafe(own, config_.publication()));
    if (has_found) Hasten();
    return has_found;
  });
  return {};
}

// A bounded feed ends at the first transaction past end_time, so a heartbeat is written just then.
Duration Heartbeat::UntilNextBeat() const {
  const auto& end_time = config_.options.end_time;
  if (!end_time) return config_.heartbeat_interval;
  const Duration left(end_time->wall_nanos - Timestamp::Now().wall_nanos);
  return std::min(left > 0s ? left + 1ms : 1s, config_.heartbeat_interval);
}

}  // namespace tidemark::pg
