#pragma once

#include "feed/meter.h"
#include "sink/registry.h"

namespace tidemark {

// Opens both as one sink. A row that the first, or the format, can never take goes to the second,
// as JSON with the reason, and is durable there once a Flush has returned.
Result<std::unique_ptr<Sink>> OpenWithDeadLetters(const SinkChoice& sink,
                                                  const SinkChoice& dead_letters,
                                                  SinkContext context, FeedMeter& meter,
                                                  const std::stop_token& stop);

}  // namespace tidemark
