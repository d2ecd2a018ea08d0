#pragma once

#include <map>
#include <vector>

#include "pg/types.h"
#include "source/postgres/admin/inspection.h"
#include "source/postgres/config.h"
#include "source/postgres/state.h"

// Turns what the catalog says of tables into what a feed keeps of them.
namespace tidemark::pg {

WatchedLeaf DescribeLeaf(const RelationInfo& leaf);

// Those of the column's traits that the feed needs. `type` has to be set only for a user-defined
// type.
ColumnTraits NeededTraits(const Attribute& attribute, const Type& type,
                          const SourceOptions& options);

// Describes a table that owes no scan. `definitions` must include the root of `tree`.
Result<WatchedTable> DescribeTable(const TableTree& tree, std::map<Oid, Definition>& definitions,
                                   const std::string& database, const SourceOptions& options,
                                   TypeCatalog& types);

// The catalog of a new feed, whose leaves have no membership yet. Fails if two tables would share a
// topic.
Result<FeedCatalog> DescribeNewFeed(Connection& connection, const Config& config,
                                    const Inspection& inspection);

std::vector<Oid> RootsOf(const FeedCatalog& catalog);
std::vector<Oid> PartitionedOf(const FeedCatalog& catalog);
// The partitioned tables and all the leaves.
std::vector<Oid> RelationsOf(const FeedCatalog& catalog);

std::vector<FeedTable> FeedTablesOf(const FeedCatalog& catalog);

// Fails if two of the tables share a leaf or a topic.
Status CheckDistinct(const FeedCatalog& catalog);

// Records the membership of each leaf of `tables` that has none. If the feed owns the publication,
// also publishes those leaves and their partitioned tables. After an error, some of the leaves may
// have their membership already.
Status PublishTables(Connection& connection, const Config& config,
                     const std::vector<WatchedTable*>& tables);

}  // namespace tidemark::pg
