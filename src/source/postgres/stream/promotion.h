#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "base/error.h"
#include "pg/connection.h"
#include "source/postgres/lsn.h"
#include "source/postgres/stream/standbys.h"
#include "source/source.h"

namespace tidemark::pg {

// A feed delivers rows before it checkpoints them, and a standby that is promoted may lack those.
// This keeps in the checkpoint what bounds them, so that a start on a new timeline can tell whether
// one may have been undone. For any number of threads.
class PromotionWatch {
 public:
  // Takes the checkpoint that the feed starts from.
  void Load(const SourceState& saved) { saved_ = Get(saved); }
  // Returns the gap, if a promotion since then may have left one.
  Result<std::optional<std::string>> Start(Connection& replication);

  void Note(const Standbys& standbys);

  // Adds what has changed since the last call, and returns whether anything has. That is saved
  // before the next row is sent.
  bool PutChanges(SourceState& state);
  // See Source::StateAtRest.
  SourceState StateAtRest() const;

 private:
  struct DeliveryBound {
    uint32_t timeline = 0;  // Zero until Start.
    Lsn horizon;            // Earlier attempts have delivered nothing after this or the checkpoint.
    // The last attempt has delivered nothing after the checkpoint that its standbys lack.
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
