#include "store/clock.h"

#include <algorithm>

namespace tidemark::store {
namespace {

// How far a new ceiling lies ahead of the wall clock.
constexpr int64_t kLeadNanos = 1'000'000'000;
// The lead while the clock is ahead of the wall clock. It is short, so that quick restarts do not
// push the clock far ahead.
constexpr int64_t kShortLeadNanos = kLeadNanos / 10;

}  // namespace

Result<Timestamp> Clock::Tick(Timestamp wall, Instant now) {
  // If the wall clock was set back, this clock runs at half speed: resolved timestamps still
  // advance, and the wall clock catches up.
  const Timestamp at_half_speed{last_.wall_nanos + (now - last_instant_).count() / 2};
  const Timestamp next = std::max({wall, at_half_speed, last_.Next()});
  if (next > ceiling_) {
    const Timestamp ceiling{
        std::max(wall.wall_nanos + kLeadNanos, next.wall_nanos + kShortLeadNanos)};
    TM_TRY(save_(ceiling));
    ceiling_ = ceiling;
  }
  last_instant_ = now;
  return last_ = next;
}

}  // namespace tidemark::store
