#pragma once

#include <cstddef>

#include "base/monitor.h"

namespace tidemark::store {

// What an entry of a set or a map takes, besides the bytes of its key.
inline constexpr size_t kNodeBytes = 128;

// Accounts for the memory that one transaction, sort or connection takes from the budget for SQL.
// An account fails rather than waits, since the sessions that hold memory may be waiting for
// their clients. The budget must outlive it. For one thread.
class MemoryAccount {
 public:
  explicit MemoryAccount(Monitor& budget) : budget_(&budget), reservation_(budget) {}

  // Add and Set refuse a total above half of the budget, or above what is left of the budget.
  Status Add(size_t bytes) { return Set(bytes_ + bytes); }
  Status Set(size_t bytes);
  size_t bytes() const { return bytes_; }

 private:
  Monitor* budget_;
  Reservation reservation_;
  size_t bytes_ = 0;
};

}  // namespace tidemark::store
