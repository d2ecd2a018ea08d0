#pragma once

#include <memory>

#include "base/uri.h"
#include "sink/sink.h"

namespace tidemark {

// file:///dir and nodelocal://1/dir. Files read in name order keep the feed's guarantees.
Result<std::unique_ptr<Sink>> OpenFileSink(const Uri& uri, const SinkContext& context,
                                           const std::stop_token& stop);

}  // namespace tidemark
