#pragma once

#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "spec/source_options.h"

namespace tidemark::pg {

// How `live` differs from `known`. `defaulted` are the columns whose older rows read as a default.
Result<AlteredTable> Compare(const WatchedTable& known, WatchedTable live,
                             const std::set<std::string>& defaulted,
                             const std::set<Oid>& changed_types, const Config& config,
                             TypeCatalog& types);

// Whether the table is to start over in a mirror, which could refuse the rows on the way there, and
// would lose them at the truncate anyway.
bool HoldsRowsBack(const AlteredTable& altered, const SourceOptions& options);

// Whether no consumer could tell, as after VACUUM FULL, so that it needs no marker.
bool IsQuiet(const CatalogChanges& changes, const FeedCatalog& catalog);

// The first table whose change is an event for schema_change_policy, or null.
const WatchedTable* FindEvent(const CatalogChanges& changes, const SourceOptions& options);

// Has `tables` follow the changes. Whatever leaves is announced before whatever joins.
// Quiet changes need no `notify`.
Status Apply(const CatalogChanges& changes, const SourceOptions& options, TableSet& tables,
             const Notify& notify);

}  // namespace tidemark::pg
