#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include "base/units.h"

namespace tidemark {

class Monitor;

// Holds bytes of a Monitor's budget, and returns them on destruction. For one thread at a time.
class Reservation {
 public:
  Reservation() = default;  // Has no monitor, and so cannot grow.
  explicit Reservation(Monitor& monitor) : monitor_(&monitor) {}
  Reservation(Reservation&& other) noexcept { *this = std::move(other); }
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(monitor_, other.monitor_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() { Resize(0); }

  // Returns false, and changes nothing, if the bytes do not fit now.
  bool TryResize(size_t bytes);
  // Resizes even past the limits, to account for bytes that exist already. Other reservations then
  // get less.
  void Resize(size_t bytes);
  size_t bytes() const { return bytes_; }

 private:
  friend class Monitor;

  Monitor* monitor_ = nullptr;
  size_t bytes_ = 0;
};

// Limits the bytes of memory or disk that its reservations hold. Monitors form a tree: bytes
// charged to one also count in each of its ancestors. A monitor must outlive its reservations and
// its children. For any number of threads.
class Monitor {
 public:
  explicit Monitor(size_t limit_bytes) : limit_bytes_(limit_bytes), mutex_(root_mutex_) {}
  // The new monitor can always use `floor_bytes`, however full its ancestors are, so that other
  // monitors in the tree cannot starve it.
  Monitor(Monitor& parent, size_t limit_bytes, size_t floor_bytes = 0)
      : parent_(&parent),
        limit_bytes_(limit_bytes),
        floor_bytes_(floor_bytes),
        mutex_(parent.mutex_) {}
  ~Monitor();

  // Waits until the bytes fit, or until this monitor is empty, so a request of any size passes
  // alone. The call therefore never depends on another monitor releasing bytes. Returns nothing
  // after a stop, or at `deadline`.
  std::optional<Reservation> Reserve(size_t bytes, const std::stop_token& stop,
                                     Instant deadline = Instant::max());
  bool HasRoom(size_t bytes) const;
  size_t used_bytes() const;
  size_t limit_bytes() const { return limit_bytes_; }

 private:
  friend class Reservation;
  // The caller of Fits and Charge must hold `mutex_`.
  bool Fits(size_t bytes) const;
  void Charge(Reservation& reservation, size_t bytes);

  Monitor* const parent_ = nullptr;
  const size_t limit_bytes_;
  const size_t floor_bytes_ = 0;
  std::mutex root_mutex_;
  std::mutex& mutex_;  // The root's mutex. It is locked once for each batch, not for each row.
  std::condition_variable_any released_;
  size_t used_bytes_ = 0;
  // Later calls of Reserve queue behind the one that waits, so that a large request is not starved.
  bool has_waiter_ = false;
};

}  // namespace tidemark
