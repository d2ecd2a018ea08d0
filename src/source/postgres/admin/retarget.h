#pragma once

#include "source/postgres/config.h"
#include "source/postgres/state.h"

namespace tidemark::pg {

// As Source::Retarget. It publishes the tables that are added, so that their changes count from
// now on.
Result<Checkpoint> Retarget(Connection& connection, const Config& config, Checkpoint from,
                            const Retargeting& change);

}  // namespace tidemark::pg
