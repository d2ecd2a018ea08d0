#include "source/postgres/catalog/changes.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "columnar/schema.h"
#include "pg/bounds_condition.h"
#include "source/postgres/catalog/bounds.h"

namespace tidemark::pg {
namespace {

// The leaf of `table` that has the OID and the attachment of `leaf`, or null.
const WatchedLeaf* SameLeaf(const WatchedTable& table, const WatchedLeaf& leaf) {
  const WatchedLeaf* found = table.FindLeaf(leaf.oid);
  return found != nullptr && found->attachment == leaf.attachment ? found : nullptr;
}

// Whether the column's existing values now read differently. A rewrite alone may be a VACUUM FULL,
// and a new catalog row for the column alone may be a new default, so it takes both, or another
// kind of type.
Result<bool> ReadsOtherwise(const Attribute& old, const Attribute& column, bool is_rewritten,
                            TypeCatalog& types) {
  if (is_rewritten && old.xmin != column.xmin) return true;
  if (old.type_oid == column.type_oid) return false;
  TM_ASSIGN(const Type from, types.Get(old.type_oid, old.type_modifier));
  TM_ASSIGN(const Type to, types.Get(column.type_oid, column.type_modifier));
  return from.kind != to.kind;
}

// Whether a columnar copy needs a new field for the column, though its values may be the same.
Result<bool> OutgrowsField(const Attribute& old, const Attribute& column, TypeCatalog& types) {
  if (old.type_oid == column.type_oid && old.type_modifier == column.type_modifier) return false;
  TM_ASSIGN(Type from, types.Get(old.type_oid, old.type_modifier));
  TM_ASSIGN(Type to, types.Get(column.type_oid, column.type_modifier));
  return !columnar::IsAsWide(columnar::FieldOf({.type = std::move(to)}),
                             columnar::FieldOf({.type = std::move(from)}));
}

// Whether the table starts over, since no delete would ever come for the rows under their old keys.
bool Restarts(const AlteredTable& altered, const SourceOptions& options) {
  const bool keeps_rows = options.needs.is_shard && options.on_truncate == OnRemoval::kIgnore;
  return altered.restarts ||
         (altered.rewrites_key && options.schema_policy == SchemaPolicy::kBackfill && !keeps_rows);
}

// Whether the leaf has left its table. A leaf that was adopted since the check is missing from
// `altered.live` only because it is newer.
bool IsLost(const WatchedLeaf& leaf, const AlteredTable& altered) {
  return SameLeaf(altered.live, leaf) == nullptr &&
         (!leaf.is_adopted() || std::ranges::count(altered.lost, leaf.oid) != 0);
}

// Under nobackfill, a key that only gets a wider integer type is taken to keep its values.
Result<bool> OnlyWidens(const Attribute& old, const Attribute& column, TypeCatalog& types) {
  TM_ASSIGN(const Type from, types.Get(old.type_oid, old.type_modifier));
  TM_ASSIGN(const Type to, types.Get(column.type_oid, column.type_modifier));
  return from.kind == TypeKind::kInteger && to.kind == TypeKind::kInteger && from != to;
}

// With a rename or a new column too, the stream may have taken one column for another.
bool OnlyDrops(const Definition& was, const Definition& is) {
  return was.dropped != is.dropped && was.key == is.key && was.last_id == is.last_id &&
         std::ranges::all_of(is.columns, [&](const Attribute& column) {
           const auto old = std::ranges::find(was.columns, column.id, &Attribute::id);
           return old != was.columns.end() && old->name == column.name;
         });
}

// Whether the version that brings the new column has the value of its older rows.
bool IsFilled(const TableVersion& known, const TableVersion& live, uint32_t id) {
  const Column* sent = known.ColumnWithId(id);
  const ColumnTraits& traits = live.ColumnWithId(id)->traits;
  return traits.has_fill && (sent == nullptr || sent->traits == traits);
}

// The copy has computed the column until now, whatever was written to it meanwhile.
bool LostExpression(const TableVersion& known, const TableVersion& live, uint32_t id) {
  const Column* sent = known.ColumnWithId(id);
  return sent != nullptr && sent->traits.is_generated &&
         !live.ColumnWithId(id)->traits.is_generated;
}

bool HasDefaultPartition(const WatchedTable& table) {
  return std::ranges::any_of(table.leaves, [](const WatchedLeaf& leaf) {
    return leaf.attachment.is_under_default_partition;
  });
}

class Applier {
 public:
  Applier(const SourceOptions& options, TableSet& tables, const Notify& notify)
      : options_(options), tables_(tables), notify_(notify) {}

  Status Leave(Oid root) {
    TM_ASSIGN(const TableVersion* version, tables_.Latest(root));
    const WatchedTable& table = Table(root);
    const bool was_to_restart = table.has_gap() || (table.lost_column && table.shape.key.empty());
    TM_TRY(notify_({.operation = Operation::kDrop,
                    .table = version,
                    .awaits_scan = was_to_restart || tables_.AwaitsScan(table)}));
    LogInfo("the table {} has left the feed", table.name);
    FeedCatalog& header = tables_.EditHeader();
    header.last_version = std::max(header.last_version, table.shape.version);
    header.last_leaver = std::max(header.last_leaver, root);
    header.streams_only_own = false;
    tables_.Remove(root);
    return {};
  }

  // Tables may trade names, so one whose old name is wanted first gets a spare one.
  Status Rename(const std::vector<AlteredTable>& all) {
    std::set<TablePath> wanted;
    for (const AlteredTable& altered : all) {
      if (altered.is_renamed) wanted.insert(altered.live.shape.path);
    }
    for (const AlteredTable& altered : all) {
      if (!altered.is_renamed) continue;
      const Oid root = altered.live.root();
      LogInfo("the table {} is now {}", Table(root).name, altered.live.name);
      ++tables_.EditHeader().last_scan;  // This marks the roster as changed.
      TablePath spare = Table(root).shape.path;
      if (!wanted.contains(spare)) continue;
      spare.name = "tidemark_old_" + std::to_string(root);
      TM_TRY(tables_.Redefine(root, spare, spare.name, notify_));
    }
    for (const AlteredTable& altered : all) {
      const TableVersion& shape = altered.live.shape;
      if (altered.is_renamed)
        TM_TRY(tables_.Redefine(shape.table_id, shape.path, shape.topic, notify_));
    }
    return {};
  }

  Status DropPartitions(const AlteredTable& altered) {
    const WatchedTable& table = Table(altered.live.root());
    if (Restarts(altered, options_)) return {};
    for (const WatchedLeaf& leaf : table.leaves) {
      if (leaf.is_skipped() || !IsLost(leaf, altered)) continue;
      const std::string bounds = BoundsForNotice(table, leaf);
      TM_TRY(Announce(Operation::kDrop, table.root(), CellsOfPartition(leaf, bounds)));
    }
    return {};
  }

  // `is_current` says that the stream has made no version of the table since the check.
  Status Alter(const AlteredTable& altered, bool is_current) {
    const WatchedTable& live = altered.live;
    WatchedTable& table = tables_.Edit(live.root());
    const bool restarts = Restarts(altered, options_);
    const bool backfills =
        altered.change.is_event(options_) && options_.schema_policy == SchemaPolicy::kBackfill;
    if (restarts) {
      LogInfo("the table {} starts over, with a truncate and a scan", table.name);
      TM_TRY(Announce(Operation::kTruncate, table.root()));
      table.Apply(TableEvent::kRestarted);
    } else if (backfills) {
      LogInfo("a schema change has altered the rows of {}, so they are sent again", table.name);
    }
    if (restarts || altered.change.alters_rows ||
        table.definition.dropped != live.definition.dropped)
      table.lost_column = false;
    if (!restarts && !backfills && !table.shape.key.empty()) RescanDefaults(table, altered);
    std::vector<WatchedLeaf> leaves = live.leaves;
    for (WatchedLeaf& leaf : leaves) {
      const WatchedLeaf* known = restarts ? nullptr : SameLeaf(table, leaf);
      if (known == nullptr) {
        if (!restarts)
          LogInfo("the new partition {}.{} joins the feed, with a scan", leaf.schema, leaf.name);
        // A new partition was attached before the marker, so its changes count from here on.
        leaf.Apply(restarts ? TableEvent::kJoined : TableEvent::kAttached);
      } else {
        std::tie(leaf.membership, leaf.life, leaf.scan) =
            std::tie(known->membership, known->life, known->scan);
      }
      if (known == nullptr || backfills) OweScan(leaf);
    }
    for (const WatchedLeaf& leaf : table.leaves) {
      if (std::ranges::binary_search(live.leaves, leaf.oid, {}, &WatchedLeaf::oid)) continue;
      if (restarts || IsLost(leaf, altered)) {
        tables_.EditHeader().streams_only_own = false;
      } else {
        leaves.push_back(leaf);
      }
    }
    std::ranges::sort(leaves, {}, &WatchedLeaf::oid);
    tables_.SetLeaves(table.root(), std::move(leaves));
    table.name = live.name;
    table.definition = live.definition;
    // A version that the stream has made may be newer than `live`. The next check decides.
    if (notify_ && (restarts || is_current))
      TM_TRY(tables_.AdoptShape(table.root(), live.shape, notify_));
    if (!altered.changes_types || !options_.needs.exact_copy) return {};
    return tables_.Redefine(table.root(), table.shape.path, table.shape.topic, notify_);
  }

  Status Join(WatchedTable table) {
    LogInfo("the table {} joins the feed, with a scan", table.name);
    const Oid root = table.root();
    table.shape.version = tables_.catalog().last_version + 1;
    // Raised even for a table with no leaf, since this marks the roster as changed.
    ++tables_.EditHeader().last_scan;
    for (WatchedLeaf& leaf : table.leaves) {
      leaf.Apply(TableEvent::kJoined);
      OweScan(leaf);
    }
    tables_.Add(std::move(table));
    TM_ASSIGN(const TableVersion* version, tables_.Latest(root));
    TM_TRY(notify_({.operation = Operation::kDefine, .table = version}));
    if (!tables_.catalog().MayDouble(Table(root))) return {};
    return Announce(Operation::kTruncate, root);
  }

 private:
  const WatchedTable& Table(Oid root) const { return tables_.catalog().tables.at(root); }

  // Up to this marker, changes to a partition that has left were sent as the table's, and the
  // partition's drop comes after any rows that have taken its keys since. Only a default partition
  // can hold such rows, so its rows within the lost bounds are sent again.
  void RescanDefaults(const WatchedTable& table, const AlteredTable& altered) {
    if (!HasDefaultPartition(altered.live)) return;
    std::vector<std::string> conditions;
    for (const WatchedLeaf& leaf : table.leaves) {
      if (leaf.is_skipped() || !IsLost(leaf, altered)) continue;
      const std::string condition = ConditionOfBounds(altered.live.shape, leaf.bounds);
      conditions.push_back(condition.empty() ? "true" : condition);
    }
    if (!conditions.empty())
      tables_.AddRescan({table.root(), tidemark::Join(conditions, " OR "), true});
  }

  void OweScan(WatchedLeaf& leaf) {
    leaf.Apply(TableEvent::kScanOwed);
    leaf.scan = ++tables_.EditHeader().last_scan;
  }

  Status Announce(Operation operation, Oid root, std::span<const Cell> partition = {}) {
    TM_ASSIGN(const TableVersion* version, tables_.Latest(root));
    return notify_({.operation = operation, .table = version, .cells = partition});
  }

  const SourceOptions& options_;
  TableSet& tables_;
  const Notify& notify_;
};

}  // namespace

Result<AlteredTable> Compare(const WatchedTable& known, WatchedTable live,
                             const TableVersion& planned, const std::set<std::string>& defaulted,
                             const std::set<Oid>& changed_types, const Config& config,
                             TypeCatalog& types) {
  const SourceOptions& options = config.options;
  const Definition& was = known.definition;
  const Definition& is = live.definition;
  const bool is_rewritten = std::ranges::any_of(live.leaves, [&](const WatchedLeaf& leaf) {
    const WatchedLeaf* old = SameLeaf(known, leaf);
    return old != nullptr && old->filenode != leaf.filenode;
  });
  AlteredTable altered{.restarts = known.has_gap() || was.key != is.key};
  for (const WatchedLeaf& leaf : known.leaves) {
    if (SameLeaf(live, leaf) != nullptr) continue;
    altered.lost.push_back(leaf.oid);
  }
  altered.restarts |= RestartsAtDrop(known, planned, altered, config);
  TM_ASSIGN(const TableVersion old_shape, WithTypes(known.shape, types));
  TM_ASSIGN(const TableVersion shape, WithTypes(live.shape, types));
  altered.restarts |= ChangesKeyBytes(old_shape, shape, options);
  SchemaChange& change = altered.change;
  change.alters_rows = known.lost_column || was.dropped != is.dropped || was.key != is.key;
  // An exact copy drops and fills columns itself. A columnar copy finds a row without a key by all
  // of its values, so it cannot lose a column.
  const bool alters_itself = options.needs.exact_copy && !options.needs.is_shard &&
                             planned.plan == nullptr &&
                             !(options.needs.columnar_copy && is.key.empty());
  if (alters_itself && OnlyDrops(was, is)) change.alters_rows = false;
  for (const Attribute& column : is.columns) {
    if (!planned.columns[&column - is.columns.data()].is_read) continue;
    const auto old = std::ranges::find(was.columns, column.id, &Attribute::id);
    if (old == was.columns.end()) {
      // An added column whose id is not new was a generated column, which the log left out.
      const bool is_filled = alters_itself && IsFilled(known.shape, live.shape, column.id);
      change.alters_rows |= is_rewritten || (defaulted.contains(column.name) && !is_filled) ||
                            column.id <= was.last_id;
      change.alters_columns = true;
      continue;
    }
    TM_ASSIGN(bool differs, ReadsOtherwise(*old, column, is_rewritten, types));
    differs |= changed_types.contains(column.type_oid);
    if (options.needs.columnar_copy) {
      TM_ASSIGN(const bool is_outgrown, OutgrowsField(*old, column, types));
      differs |= is_outgrown;
    }
    altered.changes_types |= changed_types.contains(column.type_oid);
    change.alters_rows |= differs || LostExpression(known.shape, live.shape, column.id);
    // A backfill would not delete the rows that have stopped matching a filter.
    altered.restarts |=
        differs && planned.plan != nullptr && planned.plan->viewed.contains(column.id);
    change.alters_columns |= old->name != column.name;
    if (differs && std::ranges::count(is.key, column.id) != 0 &&
        options.schema_policy == SchemaPolicy::kNoBackfill) {
      TM_ASSIGN(const bool only_widens, OnlyWidens(*old, column, types));
      altered.restarts |= !only_widens;
    }
    // In an exact copy, rewritten values of a unique index could collide with the values that the
    // backfill has yet to replace.
    altered.rewrites_key |=
        differs &&
        (std::ranges::count(is.key, column.id) != 0 ||
         (column.is_in_unique_index && options.needs.exact_copy && !options.needs.columnar_copy));
  }
  // Rows without a key cannot be sent again, except after a truncate. See RescanDefaults too.
  const bool backfills =
      change.is_event(options) && options.schema_policy == SchemaPolicy::kBackfill;
  const bool rescans_defaults =
      !altered.lost.empty() && options.on_drop == OnRemoval::kEmit && HasDefaultPartition(live);
  altered.restarts |= is.key.empty() && (backfills || rescans_defaults);
  live.shape.version = known.shape.version;
  altered.live = std::move(live);
  return altered;
}

bool RestartsAtDrop(const WatchedTable& known, const TableVersion& planned,
                    const AlteredTable& altered, const Config& config) {
  return config.options.on_drop == OnRemoval::kEmit &&
         std::ranges::any_of(altered.lost, [&](Oid oid) {
           const WatchedLeaf* leaf = known.FindLeaf(oid);
           return leaf != nullptr && !leaf->is_skipped() &&
                  !CanRemovePartition(config, planned, BoundsForNotice(known, *leaf));
         });
}

bool HasRewrittenColumn(const WatchedTable& known, const TableFacts& live,
                        std::span<const uint32_t> ids) {
  const Definition& was = known.definition;
  const auto is_altered = [&](const Attribute& column) {
    const auto old = std::ranges::find(was.columns, column.id, &Attribute::id);
    return old != was.columns.end() && old->xmin != column.xmin &&
           (ids.empty() || std::ranges::count(ids, column.id) != 0);
  };
  const auto has_new_file = [&](const WatchedLeaf& old) {
    const RelationInfo* leaf = live.FindLeaf(old.oid);
    return leaf != nullptr && leaf->filenode != old.filenode;
  };
  return std::ranges::any_of(live.DefinitionOf(known.root()).columns, is_altered) &&
         std::ranges::any_of(known.leaves, has_new_file);
}

bool HoldsRowsBack(const AlteredTable& altered, const SourceOptions& options) {
  // With shards, the truncate for a rewritten key stops the feed, which may then be resumed without
  // the truncate. So the rows are not held back for a rewritten key.
  return options.needs.exact_copy &&
         (options.needs.is_shard ? altered.restarts : Restarts(altered, options));
}

bool IsQuiet(const CatalogChanges& changes, const FeedCatalog& catalog) {
  const auto is_quiet = [&](const AlteredTable& altered) {
    const WatchedTable& live = altered.live;
    const WatchedTable& known = catalog.tables.at(live.root());
    const auto is_known = [&](const WatchedLeaf& leaf) { return SameLeaf(known, leaf) != nullptr; };
    return !altered.restarts && !altered.is_renamed && !altered.change.alters_rows &&
           !altered.change.alters_columns && HasColumns(known.shape, live.definition.columns) &&
           HasSameTraits(known.shape, live.shape) &&
           HasColumns(live.shape, known.definition.columns) &&
           known.leaves.size() == live.leaves.size() && std::ranges::all_of(live.leaves, is_known);
  };
  return changes.left.empty() && changes.joined.empty() &&
         std::ranges::all_of(changes.altered, is_quiet);
}

const WatchedTable* FindEvent(const CatalogChanges& changes, const SourceOptions& options) {
  for (const AlteredTable& altered : changes.altered) {
    if (altered.change.is_event(options)) return &altered.live;
  }
  return nullptr;
}

Status Apply(const CatalogChanges& changes, const SourceOptions& options, TableSet& tables,
             const Notify& notify) {
  Applier applier(options, tables, notify);
  std::set<Oid> current;
  for (const AlteredTable& altered : changes.altered) {
    if (tables.catalog().tables.at(altered.live.root()).shape.version == altered.live.shape.version)
      current.insert(altered.live.root());
  }
  for (const Oid root : changes.left) TM_TRY(applier.Leave(root));
  TM_TRY(applier.Rename(changes.altered));
  for (const AlteredTable& altered : changes.altered) TM_TRY(applier.DropPartitions(altered));
  for (const AlteredTable& altered : changes.altered)
    TM_TRY(applier.Alter(altered, current.contains(altered.live.root())));
  for (const WatchedTable& table : changes.joined) TM_TRY(applier.Join(table));
  if (changes.types != tables.catalog().types) tables.EditHeader().types = changes.types;
  return {};
}

}  // namespace tidemark::pg
