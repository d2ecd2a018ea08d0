#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <stop_token>
#include <utility>

#include "base/error.h"

namespace tidemark {

class Monitor;

// Bytes charged to a monitor, until this is destroyed.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept { *this = std::move(other); }
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(monitor_, other.monitor_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation();

  size_t bytes() const { return bytes_; }

 private:
  friend class Monitor;
  Reservation(Monitor* monitor, size_t bytes) : monitor_(monitor), bytes_(bytes) {}

  Monitor* monitor_ = nullptr;
  size_t bytes_ = 0;
};

// A budget of bytes, shared between threads. It outlives its reservations.
class Monitor {
 public:
  explicit Monitor(size_t limit_bytes) : limit_bytes_(limit_bytes) {}
  ~Monitor();

  // Waits for room. A request above the limit passes once it is alone.
  Result<Reservation> Reserve(size_t bytes, const std::stop_token& stop);
  // Adds `bytes` to `reservation` if they fit now.
  bool TryGrow(Reservation& reservation, size_t bytes);
  size_t used_bytes() const;
  size_t limit_bytes() const { return limit_bytes_; }

 private:
  friend class Reservation;
  void Release(size_t bytes);

  const size_t limit_bytes_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  size_t used_bytes_ = 0;
  bool has_waiter_ = false;  // Others queue behind it, so that a large request is not starved.
};

}  // namespace tidemark
