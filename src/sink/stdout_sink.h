#pragma once

#include <memory>

#include "base/uri.h"
#include "sink/sink.h"

namespace tidemark {

// Prints one line for each message. If stdout is a file, a flush syncs it. If stdout is a pipe or a
// socket, a durable feed's flush waits until the reader has taken everything.
Result<std::unique_ptr<Sink>> OpenStdoutSink(const Uri& uri, const SinkContext& context,
                                             const std::stop_token& stop);

}  // namespace tidemark
