#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

#include "base/monitor.h"
#include "source/source.h"

namespace tidemark {

struct BufferedEvent {
  uint64_t sequence = 0;  // Counts from zero, in the order of Push.
  Event event;
  Reservation reservation;  // Follows the event until the sink has taken it.
};

// The queue from the source to the aggregators, bounded by a monitor. For any number of threads.
class Buffer final : public EventWriter {
 public:
  explicit Buffer(Monitor& memory) : memory_(memory) {}

  Status Push(Event event, const std::stop_token& stop) override;
  // Waits for the oldest event. Nothing after a stop, or once the buffer is closed and empty.
  std::optional<BufferedEvent> Pop(const std::stop_token& stop);
  // Says that no Push follows, and returns how many events there were.
  uint64_t Close();

 private:
  Monitor& memory_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<BufferedEvent> events_;
  uint64_t pushed_ = 0;
  bool closed_ = false;
};

}  // namespace tidemark
