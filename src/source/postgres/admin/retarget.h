#pragma once

#include "source/postgres/capture/captures.h"
#include "source/postgres/config.h"
#include "source/postgres/state.h"

namespace tidemark::pg {

// Implements Source::Retarget for PostgreSQL. It publishes the added tables, so that the stream has
// their changes from now on.
Result<Checkpoint> Retarget(Connection& connection, const Config& config, Checkpoint from,
                            const Retargeting& change, const Seat& seat);

}  // namespace tidemark::pg
