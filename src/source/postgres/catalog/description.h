#pragma once

#include <map>
#include <vector>

#include "pg/types.h"
#include "source/postgres/admin/inspection.h"
#include "source/postgres/config.h"
#include "source/postgres/state.h"

// Turns what the catalog says of tables into what a feed keeps of them.
namespace tidemark::pg {

// It owes no scan. `tree` has a key, and `definitions` has all its members.
Result<WatchedTable> DescribeTable(const TableTree& tree, std::map<Oid, Definition>& definitions,
                                   const std::string& database, const SourceOptions& options,
                                   TypeCatalog& types);

// The catalog of a new feed, with no membership yet. Two tables may not share a topic.
Result<FeedCatalog> DescribeNewFeed(Connection& connection, const Config& config,
                                    const Inspection& inspection);

// The types that users made among the table's columns.
void AddUserTypes(const WatchedTable& table, std::set<Oid>& types);

std::vector<Oid> PartitionedOf(const FeedCatalog& catalog);
// Those, and all leaves.
std::vector<Oid> RelationsOf(const FeedCatalog& catalog);

std::vector<FeedTable> FeedTablesOf(const FeedCatalog& catalog);

// Publishes the leaves of `tables` that have no membership, and the tables that they are partitions
// of, where the feed owns the publication, and notes theirs. After an error some may have one.
Status PublishTables(Connection& connection, const Config& config,
                     const std::vector<WatchedTable*>& tables);

}  // namespace tidemark::pg
