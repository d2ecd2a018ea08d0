#pragma once

#include <memory>

#include "source/postgres/config.h"
#include "source/source.h"

namespace tidemark::pg {

// Scans with COPY, then reads pgoutput. What `config` points to outlives the source.
std::unique_ptr<Source> MakeSource(Config config);

}  // namespace tidemark::pg
