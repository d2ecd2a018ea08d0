#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "pg/types.h"
#include "source/postgres/state.h"

namespace tidemark::pg {

// Takes a notice, and stamps it.
using Notify = std::function<Status(Row notice)>;

// The feed's tables and their versions, as of the stream's position. Versions come from Relation
// messages and from the catalog at a marker, never from the live catalog, which may be far ahead.
class TableSet {
 public:
  // With `reads_collations`, its versions have them.
  TableSet(Connection& connection, FeedCatalog catalog, bool reads_collations = false);

  const FeedCatalog& catalog() const { return catalog_; }
  TypeCatalog& types() { return types_; }

  // Grows with each change to a table.
  uint64_t generation() const { return generation_; }

  // Those that are published, of tables that have no gap.
  std::vector<Oid> LeavesToScan() const;
  bool OwesScan() const;

  // The table that is or holds `relation`, or null.
  const WatchedTable* Find(Oid relation) const;
  // As Find, but null where the relation's changes are passed by.
  const WatchedTable* FindFollowed(Oid relation) const;

  Result<const TableVersion*> Latest(Oid root);

  // Makes a new version, unless the latest has these columns and this key.
  Status Adopt(Oid root, const TableVersion& shape, const Notify& notify);

  // What these two return is saved with the next PutChanges. The head is all but the tables, and a
  // table's leaves change through SetLeaves.
  FeedCatalog& EditHead();
  WatchedTable& Edit(Oid root);

  void Add(WatchedTable table);
  void Remove(Oid root);
  // `leaf` is a partition that the stream has shown before any look at the catalog.
  void AdoptLeaf(Oid root, WatchedLeaf leaf);
  void SetLeaves(Oid root, std::vector<WatchedLeaf> leaves);

  void Undergo(const std::vector<Oid>& leaves, TableEvent event);

  // Adds to `state` what has changed since the last call, or with `all` everything.
  void PutChanges(SourceState& state, bool all = false);

 private:
  Connection& connection_;
  const bool reads_collations_;
  FeedCatalog catalog_;
  bool is_head_changed_ = false;
  std::set<Oid> changed_;
  uint64_t generation_ = 0;
  absl::flat_hash_map<Oid, Oid> roots_;  // By leaf.
  TypeCatalog types_;
  std::deque<TableVersion> versions_;
  std::map<Oid, const TableVersion*> latest_;
};

// `shape` with all its types.
Result<TableVersion> WithTypes(TableVersion shape, TypeCatalog& types);

// Whether the two have the same columns, in whatever order, but for how their types are defined.
bool HasColumns(const TableVersion& shape, const std::vector<Attribute>& columns);

}  // namespace tidemark::pg
