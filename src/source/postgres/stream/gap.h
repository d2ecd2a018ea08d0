#pragma once

#include <optional>
#include <string>

#include "source/postgres/config.h"
#include "source/postgres/state.h"

// Whether the server still has all that follows a checkpoint. It would not say so by itself: asked
// for a position that it does not have, it skips ahead in silence.
namespace tidemark::pg {

// A replication connection to the very server that `catalog` has reached.
Result<Connection> OpenReplication(const Config& config, Connection& catalog);

// These two return what is wrong, if anything is. The first looks at positions alone.
Result<std::optional<std::string>> FindGapInSlot(Connection& catalog, const std::string& slot,
                                                 Lsn checkpoint);
// It also finds a log that has the position with other contents, as after a restore, or the
// promotion of a standby that was behind. Nothing may have confirmed the slot to `checkpoint` yet.
Result<std::optional<std::string>> FindGap(Connection& catalog, const Config& config,
                                           const Position& checkpoint);

Error GapError(const std::string& gap, const Config& config);

}  // namespace tidemark::pg
