#pragma once

#include <cstddef>

#include "base/monitor.h"

namespace tidemark::store {

// What an entry of a set or a map takes, besides the bytes of its key.
inline constexpr size_t kNodeBytes = 128;

// The memory that one transaction, sort or connection takes from the budget for SQL. It never
// waits, since those that hold memory may be waiting for their clients. For one thread.
class Allowance {
 public:
  explicit Allowance(Monitor& budget) : budget_(&budget), reservation_(budget) {}

  // Refuses what is over half of the budget, or over what is left of it.
  Status Add(size_t bytes) { return Set(bytes_ + bytes); }
  Status Set(size_t bytes);
  size_t bytes() const { return bytes_; }

 private:
  Monitor* budget_;
  Reservation reservation_;
  size_t bytes_ = 0;
};

}  // namespace tidemark::store
