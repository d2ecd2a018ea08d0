#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "pg/types.h"
#include "source/postgres/catalog/image.h"
#include "source/postgres/config.h"
#include "source/postgres/state.h"

namespace tidemark::pg {

// Receives a notice, and gives it its timestamp.
using Notify = std::function<Status(Row notice)>;

// Keeps the feed's tables and their versions, as of the stream's position. Versions come from
// Relation messages and from the catalog at a marker, never from the live catalog, which may be far
// ahead.
//
// For one thread. Rows point to the versions, which last as long as the set.
class TableSet {
 public:
  // `connection` and `config` must outlive the set.
  TableSet(Connection& connection, const Config& config, FeedCatalog catalog);

  const FeedCatalog& catalog() const { return catalog_; }
  const Config& config() const { return config_; }
  Connection& connection() { return connection_; }
  // Reads the tables' built-in types into types(), once.
  Status LoadTypes();
  TypeCatalog& types() { return types_; }

  // Grows with each change to a table.
  uint64_t generation() const { return generation_; }

  // The leaves whose owed scans have begun, in tables that have no gap.
  std::vector<Oid> LeavesToScan() const;
  // Whether consumers lack rows that a scan has yet to send.
  bool OwesScan() const;
  // Whether the table has a scan or a rescan ahead of it.
  bool AwaitsScan(const WatchedTable& table) const;

  // The table that is or holds `relation`, or null.
  const WatchedTable* Find(Oid relation) const;
  // Like Find, but returns null if the relation's changes are skipped.
  const WatchedTable* FindFollowed(Oid relation) const;

  // Each version has the plan for the feed's rules.
  Result<const TableVersion*> Latest(Oid root);
  // `shape` with the plan that it would get.
  Result<TableVersion> Preview(const TableVersion& shape);
  // The latest version with the plan from before the last ALTER. See BoundRules::shown.
  Result<const TableVersion*> TakeShown(Oid root);

  // The name of a partition of `table`, for LogPlace::partition. Null unless it has its own topic.
  const TablePath* PathOf(const WatchedTable& table, std::string_view schema,
                          std::string_view name);
  const TablePath* PathOf(Oid leaf);
  const TableVersion& transaction_marks() const { return marks_; }

  // Makes a new version, unless the latest has these columns and this key. If the rules
  // do not fit it, the table is suspended.
  Status AdoptShape(Oid root, const TableVersion& shape, const Notify& notify);
  // Makes a version with the same columns. Under the same name, it tells an exact copy that their
  // types have changed within.
  Status Redefine(Oid root, const TablePath& path, const std::string& topic, const Notify& notify);

  // Changes made through EditHeader and Edit are saved with the next PutChanges. The header is all
  // of the catalog but its tables. To add or remove a table's leaves, use SetLeaves.
  FeedCatalog& EditHeader();
  WatchedTable& Edit(Oid root);

  Rulebook& EditRules() { return catalog_.rules; }
  void NoteRelatives(const TableFacts& facts);

  void Add(WatchedTable table);
  void Remove(Oid root);
  // Adds a partition that the stream has shown before any catalog check has found it.
  void AdoptLeaf(Oid root, WatchedLeaf leaf);
  void SetLeaves(Oid root, std::vector<WatchedLeaf> leaves);

  void Apply(const std::vector<Oid>& leaves, TableEvent event);
  // Has every leaf of the table scanned from its start. A table without a key starts over.
  void OweScan(Oid root);
  void AddRescan(Rescan rescan);
  Rescan& EditRescan(uint32_t number);
  void RemoveRescan(uint32_t number);

  // Adds to `state` what has changed since the last call, or with `all` everything.
  void PutChanges(SourceState& state, bool all = false);

 private:
  void FollowRules(const TableVersion& old, const TableVersion& next);

  Connection& connection_;
  const Config& config_;
  FeedCatalog catalog_;
  bool is_header_changed_ = false;
  std::set<Oid> changed_;
  std::set<uint32_t> changed_rescans_;
  uint64_t generation_ = 0;
  absl::flat_hash_map<Oid, Oid> roots_;  // By leaf.
  TypeCatalog types_;
  bool has_types_ = false;
  std::deque<TableVersion> versions_;
  std::map<Oid, const TableVersion*> latest_;
  std::set<TablePath> partitions_;
  const TableVersion marks_;
};

// Returns `shape` with the built-in types of its columns filled in.
Result<TableVersion> WithTypes(TableVersion shape, TypeCatalog& types);
std::set<TypeKey> BuiltInTypesOf(const FeedCatalog& catalog);

// Whether the two say the same of the columns that both have, beyond their names and types' ids.
bool HasSameTraits(const TableVersion& left, const TableVersion& right);

// Whether `shape` has exactly these columns, in any order. The definitions of their types are not
// compared.
bool HasColumns(const TableVersion& shape, const std::vector<Attribute>& columns);

}  // namespace tidemark::pg
