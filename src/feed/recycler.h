#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>

#include "base/units.h"
#include "feed/aggregator.h"

namespace tidemark {

// Table versions last as long as their attempt, and so does a buffer that libpq has grown for a
// huge value. This says when enough of that has gathered to be worth a new attempt.
class Recycler {
 public:
  // A new attempt takes time for each table.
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
  static constexpr Duration kQuiet = std::chrono::seconds(5);  // More such values may follow.

  size_t versions_left_;
  std::optional<Instant> last_huge_;
};

}  // namespace tidemark
