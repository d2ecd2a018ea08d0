#pragma once

#include <map>

#include "source/postgres/catalog/queries.h"

namespace tidemark::pg {

// Gives a key to each partitioned table that has none, if its partitions agree on one. See
// RelationInfo::has_partitions_key.
Status AdoptPartitionsKeys(Connection& connection, std::map<Oid, TableTree>& trees);

}  // namespace tidemark::pg
