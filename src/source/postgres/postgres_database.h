#pragma once

#include <memory>

#include "source/registry.h"

namespace tidemark::pg {

// Opens a PostgreSQL database as a source. The address is a libpq URI or connection string.
std::unique_ptr<SourceDatabase> OpenDatabase(const SourceAddress& address,
                                             const SourceTraits& traits);

}  // namespace tidemark::pg
