#pragma once

#include <memory>

#include "base/uri.h"
#include "sink/sink.h"

namespace tidemark {

// Prints one JSON line for each message. A flush syncs stdout if that is a file, and waits for its
// reader if it is a pipe.
Result<std::unique_ptr<Sink>> OpenStdoutSink(const Uri& uri, const SinkContext& context,
                                             const std::stop_token& stop);

}  // namespace tidemark
