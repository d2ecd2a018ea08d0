#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include "base/units.h"

namespace tidemark {

// libpq never shrinks a connection's buffer. This class says when to reconnect in order to free a
// buffer that has grown for a huge value. For one thread.
class HugeValues {
 public:
  void Count(size_t bytes) {
    if (bytes >= kHugeBytes) last_ = MonotonicNow();
  }
  bool IsDue() const { return last_ && MonotonicNow() - *last_ >= kQuiet; }

 private:
  static constexpr size_t kHugeBytes = 32 * kMiB;
  // How long to wait after a huge value, since more may follow.
  static constexpr Duration kQuiet = std::chrono::seconds(5);

  std::optional<Instant> last_;
};

}  // namespace tidemark
