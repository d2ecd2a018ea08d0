#pragma once

#include <algorithm>
#include <random>
#include <utility>

#include "base/units.h"

namespace tidemark {

// Gives the pauses between retries, which double. Each is drawn from the upper half of its range,
// so that feeds that failed together do not retry together. For one thread.
class Backoff {
 public:
  static constexpr Duration kMin = std::chrono::milliseconds(100);
  static constexpr Duration kMax = std::chrono::seconds(10);

  Duration Next() {
    const int64_t bound = std::exchange(bound_, std::min(bound_ * 2, kMax)).count();
    return Duration(std::uniform_int_distribution(bound / 2, bound)(random_));
  }
  void Reset() { bound_ = kMin; }

 private:
  std::minstd_rand random_{std::random_device()()};
  Duration bound_ = kMin;
};

}  // namespace tidemark
