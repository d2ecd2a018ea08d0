#pragma once

#include <stop_token>

#include "log/log.h"
#include "source/postgres/access.h"
#include "source/postgres/capture/board.h"
#include "source/postgres/capture/heartbeat.h"
#include "source/postgres/capture/member.h"

namespace tidemark::pg {

struct FetcherParts {
  const Access& access;
  SpillSpace space;
  const Members& members;
  Heartbeat& heartbeat;
  const Board& board;
  changelog::Log& changes;
  changelog::Log& values;
};

// Cuts the log of values back to a transaction that the log of changes has, or else begins it.
Status CutValues(const changelog::Log& changes, changelog::Log& values);

// Follows a capture's log of changes, and writes its log of values: a Fill for each update that
// lacks a value that some feed wants. So a value is fetched once for all feeds, while it is still
// there, and only the feeds that need it wait for it. Runs until `stop`. While a fetch fails, the
// readers of the values fail too.
void FetchValues(const FetcherParts& parts, const std::stop_token& stop);

}  // namespace tidemark::pg
