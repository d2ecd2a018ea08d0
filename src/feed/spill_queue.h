#pragma once

#include <cstdint>
#include <deque>

#include "base/spool.h"
#include "source/source.h"

namespace tidemark {

// A queue of events on disk, in files that are removed as they are read. Rows keep pointing to
// their table versions, so no other process can read the files. For one thread at a time.
class SpillQueue {
 public:
  explicit SpillQueue(const SpillSpace& space) : space_(space) {}

  bool empty() const { return segments_.empty(); }
  // An error says why there is no room now, and leaves the queue without the event.
  Status Push(const Event& event);

  // These two need a queue that is not empty. After an error, discard the queue.
  Result<size_t> SizeOfOldest();
  Result<Event> Pop();

 private:
  struct Header {
    uint64_t rows_bytes;
    uint64_t progress_bytes;
  };
  struct Segment {
    explicit Segment(const SpillSpace& space) : spool(space) {}

    Spool spool;
    Spool::Reader reader{spool};
    uint64_t next = 0;
    uint64_t end = 0;
  };

  Status MakeRoom(size_t bytes);
  Result<Header> OldestHeader();

  const SpillSpace space_;
  std::deque<Segment> segments_;
};

}  // namespace tidemark
