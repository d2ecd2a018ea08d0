#pragma once

#include <map>
#include <optional>
#include <vector>

#include "pg/types.h"
#include "source/postgres/config.h"
#include "source/postgres/state.h"

// Binds a feed's column lists, filters, masks and exclusions to PostgreSQL's tables.
namespace tidemark::pg {

// A shape with no more than the columns. It has none if `definitions` lacks the relation.
TableVersion OutlineOf(Oid relation, const std::map<Oid, Definition>& definitions);

// `shape` with its types, and with its collations if the rules compare its values.
Result<Rulebook::Subject> SubjectOf(Connection& connection, const Config& config,
                                    const FeedCatalog& catalog, TypeCatalog& types,
                                    const TableVersion& shape);

// The tables of `catalog` that still exist, as they are now.
struct LiveTable {
  TableTree tree;
  Rulebook::Subject subject;
};
Result<std::map<Oid, LiveTable>> ReadLiveTables(Connection& connection, const Config& config,
                                                const FeedCatalog& catalog, TypeCatalog& types);

// Why the filter of `planned` cannot be kept as a view of `tree`, if it cannot.
std::optional<Error> FindOldRowsProblem(const Config& config, const TableTree& tree,
                                        const TableVersion& planned);

// Notes what the rules have to find again of a table that the catalog shows: that it is excluded,
// its columns while no rows of it are sent, and its partitions. Returns whether that is news.
bool NoteRelatives(const Config& config, const ListedTable& listed, const TableTree& tree,
                   const std::map<Oid, Definition>& definitions, FeedCatalog& catalog);
// As NoteRelatives, for all the tables as they are now. Returns the paths of the excluded ones.
Result<std::vector<TablePath>> NoteLiveRelatives(Connection& connection, const Config& config,
                                                 FeedCatalog& catalog);

// Binds the rules to a new feed's tables. For one with a cursor, it first removes the tables that
// are excluded by the names of today. Returns the paths of the excluded tables.
Result<std::vector<TablePath>> BindNewFeed(Connection& connection, const Config& config,
                                           FeedCatalog& catalog);

// Refuses to go on with a query of release 0.1.0 whose filter needs old rows that are not logged.
Status CheckReleasedQuery(Connection& connection, const Config& config, const FeedCatalog& catalog);

}  // namespace tidemark::pg
