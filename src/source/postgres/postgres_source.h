#pragma once

#include <memory>

#include "source/postgres/config.h"
#include "source/source.h"

namespace tidemark::pg {

// Makes a source that scans with COPY, and then reads pgoutput. What `config` points to must
// outlive the source.
std::unique_ptr<Source> MakeSource(Config config);

}  // namespace tidemark::pg
