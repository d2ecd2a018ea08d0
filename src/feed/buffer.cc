#include "feed/buffer.h"

namespace tidemark {

Status Buffer::Push(Event event, const std::stop_token& stop) {
  size_t bytes = sizeof(BufferedEvent) + event.rows.capacity_bytes();
  for (const auto& [name, value] : event.progress.state) bytes += name.size() + value.size();
  TM_ASSIGN(Reservation reservation, memory_.Reserve(bytes, stop));
  {
    const std::lock_guard lock(mutex_);
    TM_CHECK(!closed_);
    events_.push_back({pushed_++, std::move(event), std::move(reservation)});
  }
  changed_.notify_one();
  return {};
}

std::optional<BufferedEvent> Buffer::Pop(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return closed_ || !events_.empty(); });
  if (events_.empty() || stop.stop_requested()) return std::nullopt;
  BufferedEvent oldest = std::move(events_.front());
  events_.pop_front();
  return oldest;
}

uint64_t Buffer::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
  return pushed_;
}

}  // namespace tidemark
