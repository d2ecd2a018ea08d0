#pragma once

#include <cstdint>
#include <functional>

#include "base/error.h"
#include "base/timestamp.h"
#include "base/units.h"

namespace tidemark::store {

// A hybrid logical clock whose readings only grow, across restarts too. It never passes a ceiling
// that it has saved, and starts again above that: the newest row would not do, since idle feeds
// resolve past it. It does no I/O of its own, and is for one thread at a time.
class Clock {
 public:
  using SaveCeiling = std::function<Status(Timestamp)>;

  Clock(Timestamp ceiling, Instant now, SaveCeiling save)
      : last_(ceiling), ceiling_(ceiling), last_instant_(now), save_(std::move(save)) {}

  // Fails, and stays as it is, if a new ceiling cannot be saved.
  Result<Timestamp> Tick(Timestamp wall, Instant now);
  Timestamp last() const { return last_; }

 private:
  Timestamp last_;
  Timestamp ceiling_;
  Instant last_instant_;
  SaveCeiling save_;
};

}  // namespace tidemark::store
