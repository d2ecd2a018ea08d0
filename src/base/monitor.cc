#include "base/monitor.h"

namespace tidemark {

Reservation::~Reservation() {
  if (monitor_ != nullptr) monitor_->Release(bytes_);
}

Monitor::~Monitor() { TM_CHECK(used_bytes_ == 0); }

Result<Reservation> Monitor::Reserve(size_t bytes, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait(lock, stop, [&] { return !has_waiter_; })) return Stopped();
  has_waiter_ = true;
  const bool fits = changed_.wait(
      lock, stop, [&] { return used_bytes_ == 0 || used_bytes_ + bytes <= limit_bytes_; });
  has_waiter_ = false;
  changed_.notify_all();
  if (!fits) return Stopped();
  used_bytes_ += bytes;
  return Reservation(this, bytes);
}

bool Monitor::TryGrow(Reservation& reservation, size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (used_bytes_ + bytes > limit_bytes_) return false;
  used_bytes_ += bytes;
  reservation.monitor_ = this;
  reservation.bytes_ += bytes;
  return true;
}

size_t Monitor::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_bytes_;
}

void Monitor::Release(size_t bytes) {
  const std::lock_guard lock(mutex_);
  used_bytes_ -= bytes;
  changed_.notify_all();
}

}  // namespace tidemark
