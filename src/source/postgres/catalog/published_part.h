#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "source/postgres/access.h"

// The columns and the rows of a table that a user's publication lets into the stream. Scans have to
// leave out the same.
namespace tidemark::pg {

// Has only the relations whose columns the publication lists. It waits for no lock.
Result<std::map<Oid, std::set<std::string>>> ReadColumnLists(Connection& connection,
                                                             const Access& access,
                                                             const std::vector<Oid>& relations);

// Returns a condition in SQL, which is "true" for all rows. It may wait for the relation's lock.
Result<std::string> ReadRowFilter(Connection& connection, const Access& access, Oid relation);
// Those of `relations` that have such a filter. Unlike ReadRowFilter, it waits for no lock.
Result<std::set<Oid>> FindFiltered(Connection& connection, const Access& access,
                                   const std::vector<Oid>& relations);
// Like ReadRowFilter, for a query on the table above `leaves`.
Result<std::string> ReadRowFilters(Connection& connection, const Access& access,
                                   const std::vector<Oid>& leaves);

}  // namespace tidemark::pg
