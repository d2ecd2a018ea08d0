#include "feed/buffer.h"

#include "source/batch_writer.h"

namespace tidemark {
namespace {

constexpr Duration kDiskRetry = std::chrono::milliseconds(100);

size_t SizeOf(const Event& event) {
  size_t bytes = sizeof(BufferedEvent) + event.rows.capacity_bytes() +
                 event.progress.resolved.size() * sizeof(ResolvedSpan);
  for (const auto& [name, value] : event.progress.state) bytes += name.size() + value.size();
  return bytes;
}

}  // namespace

Status Buffer::Push(Event event, const std::stop_token& stop) {
  const std::lock_guard turn(push_mutex_);
  Lock lock(mutex_);
  TM_CHECK(!closed_);
  while (true) {
    if (spilled_.empty()) {
      lock.unlock();
      auto room = space_.memory->Reserve(
          SizeOf(event), stop,
          event.progress.can_wait ? Instant::max() : MonotonicNow() + space_.spill_after);
      lock.lock();
      if (room) {
        in_memory_.emplace_back(std::move(event), *std::move(room));
        has_reported_full_ = false;
        break;
      }
    }
    if (stop.stop_requested()) return Stopped();
    if (event.progress.can_wait) {
      drained_.wait(lock, stop, [this] { return spilled_.empty(); });
      continue;
    }
    const Status spilled = spilled_.Push(event);
    if (spilled) break;
    if (!std::exchange(has_reported_full_, true) && space_.on_full) {
      space_.on_full({"the sink is behind and the source waits: " + spilled.error().cause,
                      "check the sink; nothing is lost"});
    }
    drained_.wait_for(lock, stop, kDiskRetry, [this] { return spilled_.empty(); });
  }
  ++pushed_;
  lock.unlock();
  filled_.notify_one();
  return {};
}

// An event's memory is reserved until the sink has taken it. Two batches keep every stage at work.
bool Buffer::is_busy() const {
  if (space_.memory->used_bytes() >= 2 * kBatchBytes) return true;
  const std::lock_guard lock(mutex_);
  return !spilled_.empty();
}

std::optional<BufferedEvent> Buffer::Pop(const std::stop_token& stop) {
  Lock lock(mutex_);
  filled_.wait(lock, stop, [&] { return !is_reading_ && (closed_ || popped_ < pushed_); });
  if (popped_ == pushed_ || stop.stop_requested()) return std::nullopt;
  if (in_memory_.empty()) return PopSpilled(lock, stop);
  auto [event, reservation] = std::move(in_memory_.front());
  in_memory_.pop_front();
  return BufferedEvent{popped_++, std::move(event), std::move(reservation)};
}

std::optional<BufferedEvent> Buffer::PopSpilled(Lock& lock, const std::stop_token& stop) {
  is_reading_ = true;  // Stays set after a failure, so that no later event is popped.
  const Result<size_t> bytes = spilled_.SizeOfOldest();
  if (!bytes) return BufferedEvent{popped_, bytes.error()};
  lock.unlock();
  auto room = space_.memory->Reserve(sizeof(BufferedEvent) + *bytes, stop);
  lock.lock();
  if (!room) return std::nullopt;
  BufferedEvent oldest{popped_++, spilled_.Pop(), *std::move(room)};
  is_reading_ = !oldest.event;
  filled_.notify_all();
  if (spilled_.empty()) drained_.notify_all();
  return oldest;
}

uint64_t Buffer::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  filled_.notify_all();
  return pushed_;
}

}  // namespace tidemark
