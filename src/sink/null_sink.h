#pragma once

#include <memory>

#include "base/uri.h"
#include "sink/sink.h"

namespace tidemark {

// null:// discards every message.
Result<std::unique_ptr<Sink>> OpenNullSink(const Uri& uri, const SinkContext& context,
                                           const std::stop_token& stop);

}  // namespace tidemark
