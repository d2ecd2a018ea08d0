#pragma once

#include <map>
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
  // The named tables that exist, in the targets' order, and then the tables that patterns match.
  std::vector<TableTree> trees;
  std::set<TablePath> names;  // The paths of the named tables among `trees`.
  // The tables that match a pattern but that no feed could follow, and the unwatched tables that
  // inherit from a watched one.
  std::vector<Error> skipped;
  // The role lacks the rights for a full inspection, and the problems list only those rights.
  bool lacks_rights = false;
};

// Words `problem` as the reason why a pattern leaves a table out.
inline Error Skipped(const Error& problem) { return problem.In("a table is skipped"); }

// Names each of `inheritors` that is not watched or excluded itself.
std::vector<Error> FindUnwatched(const std::vector<Inheritor>& inheritors, const Targets& targets,
                                 const std::set<Oid>& watched);

// Inspects the server, the role, the targets, and a slot or publication that is taken over.
Result<Inspection> InspectNewFeed(Connection& connection, const Config& config);

// Inspects only the targets, and their place in a publication that is taken over.
Result<Inspection> InspectTables(Connection& connection, const Config& config);

// The definitions of the inspected tables, without those of their partitions.
Result<std::map<Oid, Definition>> ReadDefinitionsOf(Connection& connection, const Config& config,
                                                    const Inspection& inspection);

// Returns the warnings about the server's settings and version, which apply to existing feeds too.
Result<std::vector<Error>> InspectSettings(Connection& connection);

}  // namespace tidemark::pg
