#pragma once

#include <memory>

#include "source/postgres/capture/captures.h"
#include "source/postgres/config.h"
#include "source/source.h"

namespace tidemark::pg {

// Makes a source that scans with COPY, and reads its capture's log. `captures`, and what `config`
// points to, must outlive the source.
std::unique_ptr<Source> MakeSource(Config config, Captures& captures);

}  // namespace tidemark::pg
