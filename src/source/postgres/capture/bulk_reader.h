#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "source/postgres/capture/slot_copy.h"

namespace tidemark::pg {

// Reads a backlog in bulk. Each worker has a thread and a copy of the slot, and has the server
// decode one range of the log at a time. One other thread calls Next, and gets the ranges in order.
// What it gets ends between two transactions, even after a failure.
//
// At the backlog's end one worker stays, and polls for what follows: the tail. It does so until the
// reader is destroyed. `access` must outlive the reader.
class BulkReader {
 public:
  struct Outcome {
    Status status;
    bool is_slower = false;  // Reading in bulk has proved slower than the stream.
  };

  // Whether the log after `from` is long enough, and the server has a slot to spare.
  static Result<bool> IsWorthStarting(Connection& connection, const std::string& slot, Lsn from);

  // `from` is the end of a commit, and the slot is not confirmed past it. `stream` is the pace of
  // the stream just before it. There are fewer workers if the server cannot spare so many.
  BulkReader(const Access& access, const SpillSpace& space, Lsn from, const Pace& stream,
             size_t workers);
  ~BulkReader();

  // The next message, valid until the next call. Returns nothing while the next part is under way,
  // and after the last part.
  Result<std::optional<BulkPart::Message>> Next();
  // Waits until Next may have something, or reading has ended.
  Status Await(Duration timeout, const std::stop_token& stop);
  // Whether Next has returned all of the backlog.
  bool is_at_tail() const { return is_at_tail_; }
  // Why reading has ended. Empty until Next has returned every message.
  std::optional<Outcome> outcome() const;

 private:
  // The output of one range.
  struct Queue {
    std::deque<std::unique_ptr<BulkPart>> parts;
    uint64_t bytes = 0;  // In `parts`.
    bool is_whole = false;
    bool is_tail = false;
    std::optional<Outcome> last;  // Set if nothing may be read after `parts`.
  };

  struct Chunk {
    Lsn start;
    Lsn end;
    bool advances = false;  // The copy has yet to be moved to the start.
  };

  void Work(size_t number, const std::stop_token& stop);
  Result<SlotCopy> Join(size_t number, const std::stop_token& stop);
  Result<std::optional<Outcome>> ReadRanges(SlotCopy& copy, std::shared_ptr<Queue>& queue,
                                            const std::stop_token& stop);
  Result<std::optional<Outcome>> ReadRange(SlotCopy& copy, const BulkPlan::Range& range,
                                           bool advances, std::shared_ptr<Queue>& queue,
                                           const std::stop_token& stop);
  Status ReadTail(SlotCopy& copy, Queue& queue, const std::stop_token& stop);
  Result<Pace> ReadChunk(SlotCopy& copy, const Chunk& chunk, Queue& queue,
                         const std::stop_token& stop);
  bool TakePart();

  const Access& access_;
  const SpillSpace space_;
  const Lsn from_;
  const Pace stream_;
  const size_t workers_max_;
  std::unique_ptr<BulkPart> current_;
  bool is_at_tail_ = false;

  mutable std::mutex mutex_;  // Guards all below, and the queues.
  std::condition_variable_any has_part_;
  std::condition_variable_any has_room_;
  BulkPlan plan_;
  Pace unjudged_;  // Of the chunks since the last comparison with the stream.
  std::deque<std::shared_ptr<Queue>> queues_;  // In the order of the log.
  size_t joined_ = 0;                          // The workers that have tried to make a copy.
  size_t workers_ = 0;                         // Those that have one.
  bool is_closed_ = false;                     // No further range is given out.
  std::vector<std::jthread> threads_;
};

}  // namespace tidemark::pg
