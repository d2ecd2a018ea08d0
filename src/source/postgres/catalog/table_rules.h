#pragma once

#include <map>
#include <optional>
#include <vector>

#include "source/postgres/admin/publication.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/config.h"

namespace tidemark::pg {

// Judges from their catalog entries whether a feed can follow tables, and words the problems. It
// does no I/O. `config` must outlive it.
class TableRules {
 public:
  TableRules(const Config& config, std::string role, bool with_stored_generated)
      : config_(config), role_(std::move(role)), with_stored_generated_(with_stored_generated) {}

  // From now on, an OldRowsProblem is not among a leaf's problems.
  void TolerateMissingOldRows() { needs_old_rows_ = false; }

  void Inspect(const TableTree& tree, bool will_scan, Findings& findings) const;

  // Why the feed could not key the changes of `leaf`, or why publishing it would do harm.
  std::optional<Error> ShapeProblem(const RelationInfo& root, const RelationInfo& leaf) const;
  std::optional<Error> ShapeProblem(const TableTree& tree) const;

  // Returns a ShapeProblem, or else why a new leaf cannot be published and read.
  std::optional<Error> LeafProblem(const RelationInfo& root, const RelationInfo& leaf,
                                   bool will_scan) const;

  std::optional<Error> OldRowsProblem(const RelationInfo& leaf) const;
  // Why the log lacks the key of an update or a delete in `leaf`. Its inserts can be followed.
  std::optional<Error> PartOfKeyProblem(const RelationInfo& root, const RelationInfo& leaf) const;
  std::optional<Error> MembershipProblem(const TableTree& tree,
                                         std::map<Oid, Membership>& members) const;
  std::optional<Error> SentAsProblem(const RelationInfo& root, const RelationInfo& leaf,
                                     Oid sent_as) const;

 private:
  std::optional<Error> RootProblem(const RelationInfo& root) const;
  std::optional<Error> KeylessProblem(const RelationInfo& leaf) const;
  std::optional<Error> KeyProblem(const RelationInfo& root, const RelationInfo& leaf) const;
  Error NotOwned(const RelationInfo& root, const RelationInfo& relation) const;
  std::optional<Error> ReadProblem(const RelationInfo& relation) const;
  std::vector<std::string> LeftOut(const RelationInfo& relation) const;
  bool Fetches(const RelationInfo& leaf, bool will_scan) const;

  const Config& config_;
  std::string role_;
  bool with_stored_generated_;
  bool needs_old_rows_ = true;
};

}  // namespace tidemark::pg
