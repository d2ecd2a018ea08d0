#pragma once

#include <optional>
#include <vector>

#include <map>
#include <set>
#include "source/postgres/catalog.h"
#include "source/postgres/config.h"
#include "source/postgres/publication.h"

// Finds what stands in a feed's way. Nothing here changes the source.
namespace tidemark::pg {

struct Inspection {
  Findings findings;
  std::string role;  // Quoted where it has to be, for remedies.
  std::string database;
  bool with_stored_generated = false;
  // Of the named targets that exist, in their order, and then of those that the patterns give.
  std::vector<TableTree> trees;
  std::set<TablePath> names;   // Of the first kind.
  std::vector<Error> skipped;  // The tables that match a pattern, and that no feed could follow.
};

// `problem` as the reason why a pattern leaves a table out.
inline Error Skipped(const Error& problem) { return problem.In("a table is skipped"); }

// Looks at the server, the role, the targets, and a slot or publication that is taken over.
Result<Inspection> InspectNewFeed(Connection& connection, const Config& config);

// Looks at the targets alone, and at their place in a publication that is taken over.
Result<Inspection> InspectTables(Connection& connection, const Config& config);

// The warnings that hold for a feed that exists, too.
Result<std::vector<Error>> InspectSettings(Connection& connection);

// Judges tables by their catalog entries.
class TableRules {
 public:
  TableRules(const Config& config, std::string role, bool with_stored_generated)
      : config_(config), role_(std::move(role)), with_stored_generated_(with_stored_generated) {}

  void Inspect(const TableTree& tree, bool will_scan, Findings& findings) const;

  // Why the feed could not key the changes of `leaf`, or why publishing it would do harm.
  std::optional<Error> ShapeProblem(const RelationInfo& root, const RelationInfo& leaf) const;
  std::optional<Error> ShapeProblem(const TableTree& tree) const;

  // That, or why a new leaf cannot be published and read.
  std::optional<Error> LeafProblem(const RelationInfo& root, const RelationInfo& leaf,
                                   bool will_scan) const;

  std::optional<Error> MembershipProblem(const TableTree& tree,
                                         std::map<Oid, Membership>& members) const;

 private:
  std::optional<Error> RootProblem(const RelationInfo& root) const;
  std::optional<Error> ReadProblem(const RelationInfo& relation) const;
  std::vector<std::string> LeftOut(const RelationInfo& relation) const;
  bool Fetches(const RelationInfo& leaf) const;

  const Config& config_;
  std::string role_;
  bool with_stored_generated_;
};

}  // namespace tidemark::pg
