#pragma once

#include <memory>

#include "source/postgres/config.h"
#include "source/source.h"

namespace tidemark::pg {

// Scans with COPY, then reads pgoutput. `scan_progress` outlives the source.
std::unique_ptr<Source> MakeSource(Config config, ScanProgress& scan_progress);

}  // namespace tidemark::pg
