#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "encode/encoder.h"
#include "sink/sink.h"

namespace tidemark {

// Sends a feed's resolved messages, as far apart as the option `resolved` asks. For one thread.
class ResolvedSender {
 public:
  // Without `interval`, no message is ever due. Only timestamps after `last` are due.
  ResolvedSender(std::optional<Duration> interval, Timestamp last)
      : interval_(interval), last_(last) {}

  bool is_enabled() const { return interval_.has_value(); }
  Timestamp last() const { return last_; }

  // A feed's final message does not wait for the interval.
  bool IsDue(Timestamp frontier, bool is_final) const {
    return interval_ && frontier > last_ &&
           (is_final || Duration(frontier.wall_nanos - last_.wall_nanos) >= *interval_);
  }

  // Gives the sink a resolved message, and does not flush. The sink must have been flushed since
  // its last row.
  Status Send(Timestamp frontier, Encoder& encoder, Sink& sink, const std::stop_token& stop) {
    TM_TRY(sink.EmitResolved(frontier,
                             std::bind_front(&Encoder::EncodeResolved, &encoder, frontier), stop));
    last_ = frontier;
    return {};
  }

 private:
  std::optional<Duration> interval_;
  Timestamp last_;
};

}  // namespace tidemark
