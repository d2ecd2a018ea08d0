#pragma once

#include <optional>
#include <string>

#include "source/postgres/config.h"
#include "source/postgres/state.h"

// Finds out whether the server still has all that follows a checkpoint. The server would not say so
// by itself: asked for a position that it does not have, it skips ahead in silence.
namespace tidemark::pg {

// A replication connection to the very server that `catalog` has reached.
Result<Connection> OpenReplication(const Config& config, Connection& catalog);

// Returns the cause of a gap, if there is one. Compares only positions in the log.
Result<std::optional<std::string>> FindGapInSlot(Connection& catalog, const std::string& slot,
                                                 Lsn checkpoint);
// Like FindGapInSlot, but also finds a log that has other contents at the position, as after a
// restore, or the promotion of a standby that was behind. Call this before the attempt confirms the
// slot to `checkpoint`.
Result<std::optional<std::string>> FindGap(Connection& catalog, const Config& config,
                                           const Position& checkpoint);

Error GapError(const std::string& gap, const Config& config);

}  // namespace tidemark::pg
