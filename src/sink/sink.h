#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/monitor.h"
#include "base/timestamp.h"
#include "row/message.h"
#include "sql/options.h"

namespace tidemark {

struct SinkContext {
  Options options;
  // For what the sink has accepted and not yet made durable. It outlives the sink.
  Monitor* memory = nullptr;
  OnTrouble on_stall;
};

// One attempt of one feed.
struct SinkRun {
  std::string feed_id;
  uint32_t epoch = 0;  // Saved before any message goes out, and higher than in any earlier run.
  std::vector<std::string> topics;
};

// Delivers at least once, in order per key. Used by one thread. An error or a stop leaves
// unflushed messages in doubt: discard the sink and replay from the checkpoint.
class Sink {
 public:
  virtual ~Sink() = default;  // Does not flush.

  // Names the place that messages go to, without secrets. Equal texts mean the same place.
  virtual std::string Destination() const = 0;

  // Creates what the topics need. Until this call the sink has changed nothing.
  virtual Status Start(const SinkRun& run, const std::stop_token& stop) = 0;

  // Accepts `batch`, waiting for room. It is not yet durable.
  virtual Status Emit(const MessageBatch& batch, const std::stop_token& stop) = 0;

  // On success, everything accepted so far is durable.
  virtual Status Flush(const std::stop_token& stop) = 0;

  // Accepts a resolved message for every partition of every topic. It follows a Flush.
  virtual Status EmitResolved(Timestamp resolved, std::string_view message,
                              const std::stop_token& stop) = 0;

  // By the saved checkpoint, no later row is older than `bound`. The sink is flushed.
  virtual void SetLowerBound(Timestamp /*bound*/) {}
};

}  // namespace tidemark
