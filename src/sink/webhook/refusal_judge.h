#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "base/units.h"
#include "sink/webhook/lane.h"

namespace tidemark::webhook {

// Decides whether a row is the cause of a receiver's refusals, since a broken receiver gives the
// same answers as one that rejects a single row. A row counts as the cause only after kTimeout of
// refusals, and only if the receiver has taken another request between the last two. The judge does
// no I/O, reads no clock and takes no lock.
class RefusalJudge {
 public:
  static constexpr Duration kTimeout = std::chrono::seconds(30);

  explicit RefusalJudge(bool is_csv) : is_csv_(is_csv) {}

  // Records a refusal of the one message that `lane` has sent, and returns whether that message is
  // the cause.
  bool Judge(size_t lane, Instant refused_since, Instant now);
  // Records that the receiver has taken a request of `lane`, whose last message was `last`.
  void NoteDelivery(size_t lane, const Item& last, Instant now);

  // Returns a harmless request to send, if a verdict waits only for the receiver to take something.
  // The item is valid until the next call of NoteDelivery.
  std::optional<Item> TakeProbe();
  void NoteProbe(bool is_taken);

 private:
  void NoteTaken();

  const bool is_csv_;
  // For each lane whose message has been refused for kTimeout: whether the receiver has taken a
  // request since.
  std::map<size_t, bool> suspects_;
  bool wants_probe_ = false;
  Instant refused_since_;  // When the message that needs the probe was first refused.
  bool has_refused_probe_ = false;
  // The last row that was delivered.
  std::string value_;
  const std::string* topic_ = nullptr;
  Instant delivered_;
};

}  // namespace tidemark::webhook
