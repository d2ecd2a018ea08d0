#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

#include "feed/spill_queue.h"

namespace tidemark {

struct BufferedEvent {
  uint64_t sequence = 0;    // Counts from zero, in the order of Push.
  Result<Event> event;      // An error if its spill file is damaged. No event follows that.
  Reservation reservation;  // Follows the event until the sink has taken it.
};

struct BufferSpace {
  Monitor* memory = nullptr;
  SpillSpace spill;
  // How long a full buffer waits for room before it spills. A sink that is merely slower than the
  // source makes room sooner, and the disk would only add work.
  Duration spill_after = std::chrono::milliseconds(200);
  // Called when the source begins to wait, since the disk has no room either.
  OnTransientError on_full;
};

// The queue from the source to the aggregators. Events go to memory, then to disk unless they can
// wait, and when both are full Push waits. For any number of threads, though all that push must
// share one stop token.
class Buffer final : public EventWriter {
 public:
  explicit Buffer(BufferSpace space) : space_(std::move(space)), spilled_(space_.spill) {}

  Status Push(Event event, const std::stop_token& stop) override;
  bool is_busy() const override;
  // Waits for the oldest event. Returns nothing after a stop, or once the buffer is closed and
  // empty.
  std::optional<BufferedEvent> Pop(const std::stop_token& stop);
  // Says that no Push follows, and returns how many events there were.
  uint64_t Close();

 private:
  using Lock = std::unique_lock<std::mutex>;

  std::optional<BufferedEvent> PopSpilled(Lock& lock, const std::stop_token& stop);

  const BufferSpace space_;
  // Admits one Push at a time, so that no other can start a spill meanwhile.
  std::mutex push_mutex_;
  bool has_reported_full_ = false;

  mutable std::mutex mutex_;
  std::condition_variable_any filled_;
  std::condition_variable_any drained_;
  std::deque<std::pair<Event, Reservation>> in_memory_;
  SpillQueue spilled_;       // Its events are newer than all those in memory.
  bool is_reading_ = false;  // A Pop has claimed the oldest spilled event.
  uint64_t pushed_ = 0;
  uint64_t popped_ = 0;
  bool closed_ = false;
};

}  // namespace tidemark
