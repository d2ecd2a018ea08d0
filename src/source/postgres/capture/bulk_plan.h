#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/units.h"
#include "source/postgres/lsn.h"

namespace tidemark::pg {

// How much of the log one path has read, what came of it, and how long that took.
struct Pace {
  uint64_t log_bytes = 0;
  uint64_t messages = 0;
  uint64_t message_bytes = 0;
  Duration time{};

  Pace& operator+=(const Pace& other);
  // Whether so much output from so much log may come faster in bulk, which reads the log again.
  bool is_dense() const;
  // Whether `count` readers of this pace are slower than one of `other`. The two have read
  // different parts of the log, so this must hold both for the log and for the messages.
  bool IsSlowerThan(const Pace& other, size_t count) const;
};

// Cuts a backlog into ranges, in the order of the log, for workers that take turns. A range has the
// transactions whose commit record starts in it.
class BulkPlan {
 public:
  static constexpr uint64_t kBacklogMin = 32 * kMiB;

  struct Range {
    Lsn start;
    std::vector<Lsn> ends;  // Of its chunks. One statement reads one chunk.
  };

  // `sample` is from the log just before `from`.
  BulkPlan(Lsn from, const Pace& sample) : next_(from) { Note(sample); }

  // Returns a range with no chunks if too little is left before `flushed`.
  Range Next(Lsn flushed, size_t workers);
  // The same for a backlog that has ended: any new log makes a range.
  Range NextOfTail(Lsn flushed);
  void Note(const Pace& chunk);
  Lsn end() const { return next_; }

 private:
  Lsn Take(uint64_t size, Lsn flushed);

  Lsn next_;
  bool is_first_ = true;
  size_t left_in_round_ = 0;  // The workers that have yet to get their share.
  uint64_t size_max_ = 0;
};

}  // namespace tidemark::pg
