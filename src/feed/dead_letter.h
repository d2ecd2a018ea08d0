#pragma once

#include "feed/meter.h"
#include "sink/registry.h"

namespace tidemark {

// Opens `sink` and `dead_letters` as one sink. A row that `sink` or the format can never take goes
// to `dead_letters`, as JSON with the reason, and is durable there once a Flush has returned.
Result<std::unique_ptr<Sink>> OpenWithDeadLetters(const SinkChoice& sink,
                                                  const SinkChoice& dead_letters,
                                                  SinkContext context, FeedMeter& meter,
                                                  const std::stop_token& stop);

}  // namespace tidemark
