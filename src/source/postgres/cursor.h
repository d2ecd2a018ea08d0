#pragma once

#include "source/postgres/start.h"

namespace tidemark::pg {

// Where a feed with a cursor starts, and its tables as they were there.
struct CursorStart {
  LogReader reader;
  FeedCatalog catalog;
};

// Refuses a cursor from before the log has all of the feed's tables, and names the oldest that
// would do. `capture` is null if the process has none that the feed could join.
Result<CursorStart> StartAtCursor(Capture* capture, Connection& connection, const Config& config);

// How far back the log has all the tables of a feed with this interest. Zero while it lacks one.
Timestamp OldestCursor(Capture& capture, const Interest& interest);

}  // namespace tidemark::pg
