#pragma once

#include <cstddef>
#include <optional>
#include <stop_token>

#include "feed/frontier.h"
#include "feed/meter.h"
#include "feed/recycler.h"

namespace tidemark {

struct FeedLimits {
  BufferSpace buffer;
  size_t aggregators = 1;
  Duration stop_grace{};  // How long a stop waits for the sink to take a last checkpoint.
  FeedMeter* meter = nullptr;
  // If set, the feed may end with an error of the kind kRecycle.
  std::optional<Recycler> recycler;
};

// Runs a prepared source into a started sink, and joins every thread before it returns. Success
// means that a bounded feed has finished. When the source fails, all that it yielded before is
// delivered and saved first.
Status RunFeed(const FeedOptions& options, const FeedLimits& limits, const Checkpoint& from,
               Source& source, const EncoderFactory& make_encoder, Sink& sink,
               const SaveCheckpoint& save, const std::stop_token& stop);

}  // namespace tidemark
