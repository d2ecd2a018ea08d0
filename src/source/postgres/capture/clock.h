#pragma once

#include <algorithm>
#include <cstdint>

#include "base/timestamp.h"

namespace tidemark::pg {

// Gives transactions rising timestamps that depend on the log alone, so that a replay from any
// checkpoint gives the same ones. Commit times by themselves tie, and sometimes go backwards.
// The counter goes in twos. That leaves a timestamp between any two transactions for a scan, whose
// row might otherwise pass for a repeat of the change before it.
class CommitClock {
 public:
  explicit CommitClock(Timestamp start) : now_(start) {}

  void Begin(int64_t commit_nanos) {
    commit_nanos_ = commit_nanos;
    ticked_ = false;
  }
  // Call this for a replicated transaction, whose commit time can be anything.
  void IgnoreCommitTime() { commit_nanos_ = 0; }

  // Has the open transaction's timestamp be later than `floor`. Call this before Tick.
  void Raise(Timestamp floor) { now_ = std::max(now_, floor); }

  // Returns the open transaction's timestamp. Only the first call in a transaction moves the clock.
  // So an empty transaction, which some versions of PostgreSQL send and others do not, never moves
  // it.
  Timestamp Tick() {
    if (!ticked_) {
      now_ = commit_nanos_ > now_.wall_nanos ? Timestamp{commit_nanos_, 0} : now_.Next().Next();
    }
    ticked_ = true;
    return now_;
  }

  Timestamp now() const { return now_; }

 private:
  Timestamp now_;
  int64_t commit_nanos_ = 0;
  bool ticked_ = false;
};

}  // namespace tidemark::pg
