#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "base/units.h"
#include "sink/webhook/lane.h"

namespace tidemark::webhook {

// A receiver that is broken refuses bodies just as one does that dislikes a row. So a row is to
// blame only after a long time of refusals, the last two with a request between them that the
// receiver has taken. It does no I/O and reads no clock.
class RefusalJudge {
 public:
  static constexpr Duration kTimeout = std::chrono::seconds(30);

  explicit RefusalJudge(bool is_csv) : is_csv_(is_csv) {}

  // Takes a refusal of the one message that `lane` has sent, and returns whether that is to blame.
  bool Judge(size_t lane, Instant refused_since, Instant now);
  // The receiver has taken a request of `lane`, which ended with `last`.
  void NoteDelivery(size_t lane, const Item& last, Instant now);

  // A request that changes nothing, if a verdict waits only for the receiver to take something.
  // It lasts until the next call of NoteDelivery.
  std::optional<Item> TakeProbe();
  void NoteProbe(bool is_taken);

 private:
  void NoteTaken();

  const bool is_csv_;
  // By lane, for messages that are past the patience: whether something was taken since.
  std::map<size_t, bool> suspects_;
  bool wants_probe_ = false;
  Instant refused_since_;  // Of the message that wants it.
  bool has_refused_probe_ = false;
  // The last row that was delivered.
  std::string value_;
  const std::string* topic_ = nullptr;
  Instant delivered_;
};

}  // namespace tidemark::webhook
