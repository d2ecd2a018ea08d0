#pragma once

#include <cstdint>
#include <functional>

#include "base/error.h"
#include "base/timestamp.h"
#include "base/units.h"

namespace tidemark::store {

// A hybrid logical clock whose readings only grow, across restarts too. The clock never passes a
// ceiling that it has saved, and restarts above that ceiling. Restarting above the newest row would
// not do, since idle feeds resolve past that row. The clock does no I/O of its own, and is for one
// thread at a time.
class Clock {
 public:
  using SaveCeiling = std::function<Status(Timestamp)>;

  Clock(Timestamp ceiling, Instant now, SaveCeiling save)
      : last_(ceiling), ceiling_(ceiling), last_instant_(now), save_(std::move(save)) {}

  // Returns the next reading. If a new ceiling cannot be saved, fails and leaves the clock
  // unchanged.
  Result<Timestamp> Tick(Timestamp wall, Instant now);
  Timestamp last() const { return last_; }

 private:
  Timestamp last_;
  Timestamp ceiling_;
  Instant last_instant_;
  SaveCeiling save_;
};

}  // namespace tidemark::store
