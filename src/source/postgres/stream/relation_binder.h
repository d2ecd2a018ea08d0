#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <vector>

#include "base/bytes.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "source/postgres/stream/pgoutput.h"

namespace tidemark::pg {

// How to read the tuples of one relation.
struct Binding {
  const TableVersion* table = nullptr;  // Null if its changes are passed by.
  // For each of the table's columns, its place in a tuple. Empty if the two orders are the same.
  std::vector<size_t> places;
  std::vector<size_t> composites;  // The columns that hold one, at any depth.
  bool awaits_scan = false;

  size_t PlaceOf(size_t position) const { return places.empty() ? position : places[position]; }
};

// Finds the table version for each change in the stream, and makes the new ones that it shows.
class RelationBinder {
 public:
  RelationBinder(Connection& connection, const Config& config, TableSet& tables)
      : connection_(connection), config_(config), tables_(tables) {}

  // Takes the shape that the stream announces for the relation's next changes.
  void Announce(Relation relation);

  // Valid until the next call. `xid` is the change's transaction.
  Result<const Binding*> BindingFor(const Change& change, uint32_t xid, const Notify& notify);

  // The table's changes cannot be read from here on, so it will start over.
  void Suspend(Oid root, std::string_view cause);

 private:
  struct Announced {
    Relation relation;
    bool is_identified = false;
    bool is_unrelated = false;  // It is no partition that the feed could adopt.
  };

  Result<const Binding*> Cached(Oid relation, uint32_t xid, const Notify& notify);
  Status AdoptIfPartition(Oid relation, uint32_t xid);
  Result<Binding> Bind(const WatchedTable& table, Announced& announced, uint32_t xid,
                       const Notify& notify);
  Result<bool> IsStray(const WatchedTable& table, Oid leaf);
  Result<TableVersion> Identify(const WatchedTable& table, const Relation& relation);
  Status RefreshTypes(const Binding& binding, const Change& change, const Notify& notify);

  Connection& connection_;
  const Config& config_;
  TableSet& tables_;
  std::map<Oid, Announced> announced_;
  uint64_t generation_ = 0;
  absl::flat_hash_map<Oid, Binding> bindings_;
  uint32_t refreshed_xid_ = 0;
};

}  // namespace tidemark::pg
