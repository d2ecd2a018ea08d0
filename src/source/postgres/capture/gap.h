#pragma once

#include <optional>
#include <string>

#include "source/postgres/access.h"
#include "source/postgres/state.h"

// Finds out whether the server still has all that follows a checkpoint. The server would not say so
// by itself: asked for a position that it does not have, it skips ahead in silence.
namespace tidemark::pg {

// A text that tells this database from any other.
Result<std::string> ReadIdentity(Connection& connection);
Status RefuseStandby(const Connection& connection);

// A replication connection to the very server that `catalog` has reached.
Result<Connection> OpenReplication(const Access& access, Connection& catalog);

// Returns the cause of a gap, if there is one. Compares only positions in the log.
Result<std::optional<std::string>> FindGapInSlot(Connection& catalog, const std::string& slot,
                                                 Lsn checkpoint);
// Like FindGapInSlot, but also finds a log that has other contents at the position, as after a
// restore, or the promotion of a standby that was behind. Call this before the capture confirms the
// slot to `checkpoint`.
Result<std::optional<std::string>> FindGap(Connection& catalog, const Access& access,
                                           const Position& checkpoint);

// The cause of a gap where the server's log has other contents than the checkpoint was made from.
std::string OtherHistoryAt(Lsn checkpoint);

// A gap as a capture reports it. Each feed adds its own remedy.
inline Error Gap(std::string cause) {
  return {std::move(cause), "", Retry::kAfterRemedy, ErrorKind::kGap};
}

}  // namespace tidemark::pg
