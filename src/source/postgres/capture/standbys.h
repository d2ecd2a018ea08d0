#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "pg/connection.h"
#include "source/postgres/lsn.h"

namespace tidemark::pg {

// How the server's standbys bear on a feed, at one moment.
struct Standbys {
  // Why the feed must not stream: the server would take it for a synchronous standby. Commits would
  // then wait for its sink, or be acknowledged without a real standby.
  std::optional<Error> conflict;
  bool hold_stream_back = false;  // The feed gets a change only once the standbys have it.
  Lsn flushed;                    // The end of the log.
  std::optional<Lsn> confirmed;   // The slot's position, if there is a slot.
};

Result<Standbys> ReadStandbys(Connection& connection, const std::string& slot);

}  // namespace tidemark::pg
