#include "source/postgres/capture/heartbeat.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tidemark::pg {

Heartbeat::Heartbeat(const std::string& slot, std::string key)
    : identity_(fmt::format("{} {} ", slot, RandomHex(16))), key_('\n' + std::move(key) + ' ') {}

uint64_t Heartbeat::Hasten(Timestamp floor) {
  const std::lock_guard lock(mutex_);
  wants_beat_ = true;
  floor_ = std::max(floor_, floor);
  changed_.notify_all();
  return started_ + 1;
}

uint64_t Heartbeat::Mark() {
  const std::lock_guard lock(mutex_);
  wants_marker_ = true;
  changed_.notify_all();
  return started_ + 1;
}

std::optional<uint64_t> Heartbeat::NumberOf(std::string_view content) const {
  if (!ConsumePrefix(content, identity_)) return std::nullopt;
  return ParseNumber<uint64_t>(NameOf(content));
}

Timestamp Heartbeat::FloorOf(std::string_view content) const {
  content.remove_prefix(NameOf(content).size());
  if (!ConsumePrefix(content, key_)) return {};
  return Timestamp::Parse(content).value_or(Timestamp{});
}

uint64_t Heartbeat::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

uint64_t Heartbeat::next() const {
  const std::lock_guard lock(mutex_);
  return started_ + 1;
}

Status Heartbeat::Run(Connection& connection, const std::function<Status()>& inspect,
                      const std::function<Duration()>& interval) {
  const std::stop_token& stop = connection.stop();
  Instant due = MonotonicNow();
  Instant inspection_due = due;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, stop, std::min(due, inspection_due),
                        [&] { return wants_beat_ || wants_marker_; });
    const bool inspects = wants_beat_ || MonotonicNow() >= std::min(due, inspection_due);
    lock.unlock();
    if (inspects) {
      TM_TRY(inspect());
      inspection_due = MonotonicNow() + std::chrono::milliseconds(1100);
    }

    lock.lock();
    const bool is_steady = std::exchange(wants_beat_, false) || MonotonicNow() >= due;
    if (!std::exchange(wants_marker_, false) && !is_steady) continue;
    std::string content = identity_ + std::to_string(++started_);
    if (is_steady) latest_ = started_;
    const Timestamp floor = floor_;
    lock.unlock();
    if (!floor.is_zero()) content += key_ + floor.ToString();
    TM_TRY(connection.Execute("SELECT pg_logical_emit_message(true, $1, $2::text)",
                              {std::string(kHeartbeatPrefix), content}));
    // Counted from the commit, so that two heartbeats are at least an interval apart in feed time.
    if (is_steady) due = MonotonicNow() + interval();
    lock.lock();
    if (floor_ == floor) floor_ = {};
  }
  return Stopped();
}

}  // namespace tidemark::pg
