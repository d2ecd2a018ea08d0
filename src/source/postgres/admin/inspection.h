#pragma once

#include <set>
#include <vector>

#include "source/postgres/admin/publication.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/config.h"

// Finds what stands in a feed's way. Nothing here changes the source.
namespace tidemark::pg {

struct Inspection {
  Findings findings;
  std::string role;  // Quoted where it has to be, for remedies.
  std::string database;
  bool with_stored_generated = false;
  // Of the named targets that exist, in their order, and then of those that the patterns give.
  std::vector<TableTree> trees;
  std::set<TablePath> names;  // Of the first kind.
  // The tables that match a pattern and that no feed could follow, and those that only inherit.
  std::vector<Error> skipped;
  bool lacks_rights = false;  // To look any further than its problems say.
};

// `problem` as the reason why a pattern leaves a table out.
inline Error Skipped(const Error& problem) { return problem.In("a table is skipped"); }

// Names each table that inherits from one of `watched`, unless it is watched or excluded itself.
Result<std::vector<Error>> FindUnwatchedInheritors(Connection& connection, const Targets& targets,
                                                   const std::set<Oid>& watched);

// Looks at the server, the role, the targets, and a slot or publication that is taken over.
Result<Inspection> InspectNewFeed(Connection& connection, const Config& config);

// Looks at the targets alone, and at their place in a publication that is taken over.
Result<Inspection> InspectTables(Connection& connection, const Config& config);

// The warnings that hold for a feed that exists, too.
Result<std::vector<Error>> InspectSettings(Connection& connection);

}  // namespace tidemark::pg
