#pragma once

#include "sink/registry.h"

namespace tidemark {

// Returns a function that opens sinks which pass their messages to `reader`. Each shard has its own
// sink, and only one of them calls `reader` at a time.
std::function<OpenSink> CallbackOpener(MessageReader reader);

}  // namespace tidemark
