#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>
#include <vector>

#include "source/postgres/catalog/table_set.h"
#include "source/postgres/catalog/view.h"
#include "source/postgres/catalog/watch.h"
#include "source/postgres/config.h"
#include "source/postgres/stream/column_ids.h"
#include "source/postgres/stream/departed_leaf.h"
#include "source/postgres/stream/feed_log.h"
#include "source/postgres/stream/pgoutput.h"

namespace tidemark::pg {

// How to read the tuples of one relation.
struct Binding {
  const TableVersion* table = nullptr;  // Null if the relation's changes are skipped.
  // For each of the table's columns, its place in a tuple. Empty if the two orders are the same.
  std::vector<size_t> places;
  std::vector<size_t> composites;  // The columns whose types contain a composite, at any depth.
  const TablePath* partition = nullptr;  // See LogPlace::partition.
  std::shared_ptr<const DepartedLeaf> departed;
  bool logs_part_of_key = false;
  bool awaits_scan = false;
  bool only_replaces = false;

  size_t PlaceOf(size_t position) const { return places.empty() ? position : places[position]; }
};

// Finds the table version for each change in the stream, and makes a new version when the stream
// shows a new shape. For one thread. The constructor's arguments must outlive the binder.
class RelationBinder {
 public:
  RelationBinder(const Config& config, TableSet& tables, CatalogView& catalog, CatalogWatch& watch,
                 const FeedLog& log, const Timestamp& clock)
      : config_(config),
        tables_(tables),
        catalog_(catalog),
        watch_(watch),
        log_(log),
        clock_(clock) {}

  // Takes the note that has the shape of the relation's next changes. Returns whether the relation
  // may be a partition of one of the feed's tables.
  Result<bool> Announce(Oid relation, std::string_view note);
  // The result is valid until the next call. `open` is the change's transaction.
  Result<const Binding*> BindingFor(const Change& change, const Begin& open, const Notify& notify);

  // Skips the table's changes, which cannot be read from here on, until the table starts over.
  void Suspend(Oid root, std::string_view cause);
  // Suspends the table if the latest look shows that an exact copy of it is about to start over,
  // under its own name or a new one. Returns whether the table is about to leave the feed.
  Result<bool> HoldBackIfRestarting(Oid root);

 private:
  struct Announced {
    std::string note;
    std::optional<Relation> relation;  // Decoded only if the feed follows the relation.
    bool is_identified = false;
    const TableVersion* bound_to = nullptr;
    bool is_stray = false;      // It is a former partition whose changes the rules keep out.
    bool is_unrelated = false;  // The relation is not a partition that the feed could adopt.
  };

  Result<const Binding*> Cached(Oid relation, const Begin& open, const Notify& notify);
  Status AdoptIfPartition(Oid relation);
  bool HasLeftCopy(const WatchedTable& table, Oid relation);
  bool MayHaveOtherRows(const WatchedTable& table);
  // Skips the last changes of a table that is about to leave.
  void EndCopy(Oid root);
  bool HasSentAllRows(const WatchedTable& table, const TableVersion& latest) const;
  Result<Binding> Bind(const WatchedTable& table, Announced& announced, const Begin& open,
                       const Notify& notify);
  Result<TableVersion> Identify(const WatchedTable& table, const Relation& relation,
                                const TableFacts* facts, const std::optional<ColumnIds>& proven);
  Status RefreshTypes(const Binding& binding, const Change& change, const Begin& open,
                      const Notify& notify);

  const Config& config_;
  TableSet& tables_;
  CatalogView& catalog_;
  CatalogWatch& watch_;
  const FeedLog& log_;
  const Timestamp& clock_;  // The open transaction's timestamp.
  std::map<Oid, Announced> announced_;
  uint64_t generation_ = 0;
  absl::flat_hash_map<Oid, Binding> bindings_;
  const Binding skipped_;
  uint32_t refreshed_xid_ = 0;
};

}  // namespace tidemark::pg
