#pragma once

#include <memory>

#include "source/registry.h"

namespace tidemark::poller {

// Opens the embedded store as a source. A durable feed's history is protected under the feed's id.
std::unique_ptr<SourceDatabase> OpenDatabase(const SourceAddress& address,
                                             const SourceTraits& traits);

}  // namespace tidemark::poller
