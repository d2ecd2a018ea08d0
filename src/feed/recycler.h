#pragma once

#include <algorithm>
#include <cstddef>

#include "base/huge_values.h"
#include "feed/aggregator.h"

namespace tidemark {

// Decides when a feed should start a new attempt in order to free memory. Table versions last as
// long as their attempt, and so does a buffer that libpq has grown for a huge value. For one
// thread.
class Recycler {
 public:
  // A new attempt takes time for each table, so a feed with more tables waits for more versions.
  explicit Recycler(size_t tables) : versions_left_(std::max(kVersionsMin, tables)) {}

  void Count(const EncodedEvent& event) {
    versions_left_ -= std::min(versions_left_, event.retired_versions);
    huge_values_.Count(event.reservation.bytes());
  }
  bool IsDue() const { return versions_left_ == 0 || huge_values_.IsDue(); }

 private:
  static constexpr size_t kVersionsMin = 500;

  size_t versions_left_;
  HugeValues huge_values_;
};

}  // namespace tidemark
