#include "base/monitor.h"

namespace tidemark {

bool Reservation::TryResize(size_t bytes) {
  if (bytes == bytes_) return true;
  const std::lock_guard lock(monitor_->mutex_);
  if (bytes > bytes_ && !monitor_->Fits(bytes - bytes_)) return false;
  monitor_->Charge(*this, bytes);
  return true;
}

void Reservation::Resize(size_t bytes) {
  if (bytes == bytes_) return;
  const std::lock_guard lock(monitor_->mutex_);
  monitor_->Charge(*this, bytes);
}

Monitor::~Monitor() { TM_CHECK(used_bytes_ == 0); }

std::optional<Reservation> Monitor::Reserve(size_t bytes, const std::stop_token& stop,
                                            Instant deadline) {
  std::optional<Reservation> reservation(*this);
  std::unique_lock lock(mutex_);
  if (!released_.wait_until(lock, stop, deadline, [&] { return !has_waiter_; })) return {};
  has_waiter_ = true;
  const bool fits =
      released_.wait_until(lock, stop, deadline, [&] { return used_bytes_ == 0 || Fits(bytes); });
  has_waiter_ = false;
  released_.notify_all();
  if (!fits) return {};
  Charge(*reservation, bytes);
  return reservation;
}

bool Monitor::HasRoom(size_t bytes) const {
  const std::lock_guard lock(mutex_);
  return Fits(bytes);
}

size_t Monitor::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_bytes_;
}

bool Monitor::Fits(size_t bytes) const {
  const size_t wanted = used_bytes_ + bytes;
  return wanted <= limit_bytes_ &&
         (parent_ == nullptr || wanted <= floor_bytes_ || parent_->Fits(bytes));
}

void Monitor::Charge(Reservation& reservation, size_t bytes) {
  const size_t before = std::exchange(reservation.bytes_, bytes);
  for (Monitor* level = this; level != nullptr; level = level->parent_) {
    level->used_bytes_ = level->used_bytes_ - before + bytes;
  }
  if (bytes < before) released_.notify_all();
}

}  // namespace tidemark
