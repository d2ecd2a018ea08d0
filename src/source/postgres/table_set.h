#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <map>
#include <vector>

#include "pg/types.h"
#include "source/postgres/pgoutput.h"
#include "source/postgres/state.h"

namespace tidemark::pg {

// How to read the tuples of one relation.
struct Binding {
  const TableVersion* table = nullptr;  // Null if the feed does not watch the relation.
  // For each of the table's columns, its place in a tuple. Empty if the two orders are the same.
  std::vector<size_t> places;
  bool awaits_scan = false;
};

// The feed's tables and their versions. Versions come from Relation messages and from scans, never
// from the live catalog, which may be far ahead of the stream.
class TableSet {
 public:
  TableSet(Connection& connection, FeedCatalog catalog);

  const FeedCatalog& catalog() const { return catalog_; }
  std::vector<Oid> Roots() const;
  std::vector<Oid> LeavesToScan() const;
  // The table that is or holds `relation`, or null.
  const WatchedTable* Find(Oid relation) const;
  // As Find, but null for a leaf that is still joining.
  const WatchedTable* FindFollowed(Oid relation) const;

  // The version with these columns, in whatever order: the latest, or a new one.
  Result<const TableVersion*> Adopt(Oid root, std::vector<Column> columns,
                                    const std::vector<std::string>& key);

  // Takes the shape that the stream announces for the relation's next changes.
  void Announce(Relation relation);
  Result<const Binding*> BindingFor(Oid relation);

  void AddLeaf(Oid root, WatchedLeaf leaf);
  // From here on the leaves' changes count, since a scan is about to send their rows.
  void MarkJoined(const std::vector<Oid>& leaves) { Clear(&WatchedLeaf::joining, leaves); }
  void MarkScanned(const std::vector<Oid>& leaves) { Clear(&WatchedLeaf::needs_scan, leaves); }
  void SetPublication(PublicationEdition edition);
  void SetEndedBy(const std::string& cause, Oid table);
  // The key columns' names in the live catalog, which tell a rename from a change of key.
  void NoteKeyNames(Oid root, const std::vector<std::string>& names) { live_keys_[root] = names; }

  // Adds the catalog to `state` if it has changed since the last call.
  void PutChanges(SourceState& state);

 private:
  Result<Binding> Bind(const WatchedTable& table, const Relation& relation);
  void Clear(bool WatchedLeaf::* flag, const std::vector<Oid>& leaves);
  WatchedTable& Table(Oid relation) { return catalog_.tables[places_.at(relation)]; }

  FeedCatalog catalog_;
  bool changed_ = true;
  absl::flat_hash_map<Oid, size_t> places_;  // Of roots and leaves, in catalog_.tables.
  TypeCatalog types_;
  std::deque<TableVersion> versions_;
  std::map<Oid, const TableVersion*> latest_;
  std::map<Oid, std::vector<std::string>> live_keys_;
  std::map<Oid, Relation> relations_;
  absl::flat_hash_map<Oid, Binding> bindings_;
};

// The table's latest version, with its types and its path.
Result<TableVersion> VersionOf(const WatchedTable& table, TypeCatalog& types);

// Sets `shape.key` from the key columns' names. False if one is missing.
bool SetKey(TableVersion& shape, const std::vector<std::string>& key);

// Whether `relation` has the columns of `shape`, in whatever order.
bool HasShape(const Relation& relation, const TableVersion& shape);

// For a feed that can never go on, since it could not describe what happened.
Error Unfollowable(std::string cause);

}  // namespace tidemark::pg
