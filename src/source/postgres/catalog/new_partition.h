#pragma once

#include <optional>

#include "base/error.h"
#include "pg/connection.h"
#include "source/postgres/config.h"
#include "source/postgres/state.h"
#include "source/postgres/stream/pgoutput.h"

namespace tidemark::pg {

struct NewPartition {
  Oid root = 0;
  WatchedLeaf leaf;
};

// A partition is published with its table, so it can stream before a catalog check has found it.
// This finds the feed's table for such a relation. The change's transaction must be visible.
// Returns nothing if the change could be from a time when the relation was not that table's
// partition.
Result<std::optional<NewPartition>> FindNewPartition(Connection& connection, const Config& config,
                                                     const FeedCatalog& catalog,
                                                     const Relation& relation);

}  // namespace tidemark::pg
