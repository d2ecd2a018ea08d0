#pragma once

#include <span>

#include "source/postgres/catalog/image.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "spec/source_options.h"

namespace tidemark::pg {

// How `live` differs from `known`, in the columns that its plan, which `planned` has, reads.
// `defaulted` are the columns whose older rows read as a default.
Result<AlteredTable> Compare(const WatchedTable& known, WatchedTable live,
                             const TableVersion& planned, const std::set<std::string>& defaulted,
                             const std::set<Oid>& changed_types, const Config& config,
                             TypeCatalog& types);

// Whether the table has to start over, since consumers cannot remove the rows of a lost partition.
bool RestartsAtDrop(const WatchedTable& known, const TableVersion& planned,
                    const AlteredTable& altered, const Config& config);

// Whether the values of a column may have been rewritten since the table was known. Only the
// columns with these `ids` count, unless there are none.
bool HasRewrittenColumn(const WatchedTable& known, const TableFacts& live,
                        std::span<const uint32_t> ids = {});

// Whether the table's changes are to be skipped from now on, because it is about to start over and
// the feed needs an exact copy. The copy could refuse those rows, and would lose them at the
// truncate anyway.
bool HoldsRowsBack(const AlteredTable& altered, const SourceOptions& options);

// Whether no consumer could notice the changes, as after VACUUM FULL. Such changes need no marker.
bool IsQuiet(const CatalogChanges& changes, const FeedCatalog& catalog);

// The first table whose change is an event for schema_change_policy, or null.
const WatchedTable* FindEvent(const CatalogChanges& changes, const SourceOptions& options);

// Applies the changes to `tables`. Whatever leaves is announced before whatever joins. Quiet
// changes need no `notify`.
Status Apply(const CatalogChanges& changes, const SourceOptions& options, TableSet& tables,
             const Notify& notify);

}  // namespace tidemark::pg
