#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/units.h"

namespace tidemark {

// Restores the order of items that are numbered from zero. Any thread may put items, in any order,
// and one thread takes them in order.
template <typename Item>
class Sequencer {
 public:
  explicit Sequencer(size_t window) : slots_(window) {}

  // Waits until `sequence` is within the window. A stop drops the item.
  void Put(uint64_t sequence, Item item, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!taken_.wait(lock, stop, [&] { return sequence < next_ + slots_.size(); })) return;
    slots_[sequence % slots_.size()] = std::move(item);
    if (sequence == next_) ready_.notify_one();
  }

  // Returns nothing after a stop, or if the next item has not come by `deadline`.
  std::optional<Item> Take(Instant deadline, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    std::optional<Item>& slot = slots_[next_ % slots_.size()];
    if (deadline != Instant())
      ready_.wait_until(lock, stop, deadline, [&] { return slot.has_value(); });
    if (!slot || stop.stop_requested()) return std::nullopt;
    ++next_;
    taken_.notify_all();
    return std::exchange(slot, std::nullopt);
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any ready_;
  std::condition_variable_any taken_;
  std::vector<std::optional<Item>> slots_;
  uint64_t next_ = 0;
};

}  // namespace tidemark
