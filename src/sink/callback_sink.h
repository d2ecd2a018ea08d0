#pragma once

#include "sink/registry.h"

namespace tidemark {

// The sinks that it opens, one for each shard, call `reader` one at a time.
std::function<OpenSink> CallbackOpener(MessageReader reader);

}  // namespace tidemark
