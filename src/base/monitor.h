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

// Bytes charged to a monitor, until this is destroyed. For one thread at a time.
class Reservation {
 public:
  Reservation() = default;  // Cannot grow.
  explicit Reservation(Monitor& monitor) : monitor_(&monitor) {}
  Reservation(Reservation&& other) noexcept { *this = std::move(other); }
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(monitor_, other.monitor_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() { Resize(0); }

  // Changes nothing if the bytes do not fit now.
  bool TryResize(size_t bytes);
  // Even past the limits, for bytes that exist already. Others then get less.
  void Resize(size_t bytes);
  size_t bytes() const { return bytes_; }

 private:
  friend class Monitor;

  Monitor* monitor_ = nullptr;
  size_t bytes_ = 0;
};

// A budget of bytes in a tree of budgets: what it holds also counts in each of its ancestors. It
// outlives its reservations and its children. For any number of threads.
class Monitor {
 public:
  explicit Monitor(size_t limit_bytes) : limit_bytes_(limit_bytes), mutex_(root_mutex_) {}
  // It gets `floor_bytes` however full its ancestors are, so that its relatives cannot starve it.
  Monitor(Monitor& parent, size_t limit_bytes, size_t floor_bytes = 0)
      : parent_(&parent),
        limit_bytes_(limit_bytes),
        floor_bytes_(floor_bytes),
        mutex_(parent.mutex_) {}
  ~Monitor();

  // Waits until the bytes fit, or until this monitor is empty: a request of any size passes alone.
  // So it never waits for bytes that a relative holds. Nothing after a stop, or at `deadline`.
  std::optional<Reservation> Reserve(size_t bytes, const std::stop_token& stop,
                                     Instant deadline = Instant::max());
  bool HasRoom(size_t bytes) const;
  size_t used_bytes() const;
  size_t limit_bytes() const { return limit_bytes_; }

 private:
  friend class Reservation;
  // These two need the lock.
  bool Fits(size_t bytes) const;
  void Charge(Reservation& reservation, size_t bytes);

  Monitor* const parent_ = nullptr;
  const size_t limit_bytes_;
  const size_t floor_bytes_ = 0;
  std::mutex root_mutex_;
  std::mutex& mutex_;  // The root's. It is taken once a batch, not once a row.
  std::condition_variable_any released_;
  size_t used_bytes_ = 0;
  bool has_waiter_ = false;  // Others queue behind it, so that a large request is not starved.
};

}  // namespace tidemark
