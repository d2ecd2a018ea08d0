#pragma once

#include <memory>

#include "source/registry.h"

namespace tidemark::poller {

// The embedded store. It protects a durable feed's history under the feed's id.
std::unique_ptr<SourceDatabase> OpenDatabase(const SourceAddress& address,
                                             const SourceTraits& traits);

}  // namespace tidemark::poller
