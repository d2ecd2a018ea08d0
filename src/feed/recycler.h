#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>

#include "base/units.h"
#include "feed/aggregator.h"

namespace tidemark {

// Decides when a feed should start a new attempt in order to free memory. Table versions last as
// long as their attempt, and so does a buffer that libpq has grown for a huge value. For one
// thread.
class Recycler {
 public:
  // A new attempt takes time for each table, so a feed with more tables waits for more versions.
  explicit Recycler(size_t tables) : versions_left_(std::max(kVersionsMin, tables)) {}

  void Count(const EncodedEvent& event, Instant now) {
    versions_left_ -= std::min(versions_left_, event.retired_versions);
    if (event.reservation.bytes() >= kHugeBytes) last_huge_ = now;
  }
  bool IsDue(Instant now) const {
    return versions_left_ == 0 || (last_huge_ && now - *last_huge_ >= kQuiet);
  }

 private:
  static constexpr size_t kVersionsMin = 500;
  static constexpr size_t kHugeBytes = 32 * kMiB;
  // How long to wait after a huge value, since more may follow.
  static constexpr Duration kQuiet = std::chrono::seconds(5);

  size_t versions_left_;
  std::optional<Instant> last_huge_;
};

}  // namespace tidemark
