#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "base/error.h"
#include "source/postgres/capture/standbys.h"
#include "source/postgres/capture/timeline.h"
#include "source/postgres/lsn.h"
#include "source/source.h"

namespace tidemark::pg {

// Detects a gap that the promotion of a standby has left. A feed delivers rows before it
// checkpoints them, and a promoted standby may lack those rows. This class keeps a bound on them in
// the checkpoint, so that a start on a new timeline can tell whether a delivered row may have been
// undone. After Load and Start, any thread may call it.
class PromotionWatch {
 public:
  // Takes the checkpoint that the feed starts from.
  void Load(const SourceState& saved) { saved_ = Get(saved); }
  // Returns the cause of a gap, if a promotion since the loaded checkpoint may have left one.
  // `logged` is the end of the capture's log, which may have changes that no standby has.
  std::optional<std::string> Start(const Timeline& server, const Standbys& standbys, Lsn logged);
  void Note(const Standbys& standbys);

  // Adds to `state` what has changed since the last call, and returns whether anything has. The
  // caller must save the change before it sends the next row.
  bool PutChanges(SourceState& state);
  // See Source::StateAtRest.
  SourceState StateAtRest() const;

 private:
  struct DeliveryBound {
    uint32_t timeline = 0;  // Zero until Start.
    // Earlier attempts have delivered nothing past both this position and the checkpoint.
    Lsn horizon;
    // Past the checkpoint, the last attempt has delivered nothing that the standbys lack.
    bool is_bounded = false;
  };

  static void Put(const DeliveryBound& bound, SourceState& state);
  static DeliveryBound Get(const SourceState& state);

  DeliveryBound saved_;
  mutable std::mutex mutex_;
  DeliveryBound bound_;
  bool is_changed_ = false;
  bool has_streamed_ = false;  // Rows may have followed a saved `bound_`.
};

}  // namespace tidemark::pg
