#include "source/postgres/catalog/table_set.h"

#include <algorithm>
#include <tuple>
#include "base/log.h"
#include "row/transaction_marks.h"
#include "source/postgres/catalog/feed_rules.h"

namespace tidemark::pg {
namespace {

auto IdentityOf(const auto& column) {
  return std::tie(column.id, column.name, column.type_oid, column.type_modifier);
}

bool IsSameShape(const TableVersion& a, const TableVersion& b) {
  const auto is_same = [](const Column& left, const Column& right) {
    return IdentityOf(left) == IdentityOf(right) && left.type == right.type;
  };
  return std::ranges::is_permutation(a.columns, b.columns, is_same) && HasSameTraits(a, b) &&
         std::ranges::equal(a.key, b.key, [&](size_t left, size_t right) {
           return a.columns[left].name == b.columns[right].name;
         });
}

}  // namespace

Result<TableVersion> WithTypes(TableVersion shape, TypeCatalog& types) {
  for (std::vector<Column>* columns : {&shape.columns, &shape.null_columns}) {
    for (Column& column : *columns) {
      if (column.type_oid >= kFirstUserOid) continue;
      TM_ASSIGN(column.type, types.Get(column.type_oid, column.type_modifier));
    }
  }
  return shape;
}

std::set<TypeKey> BuiltInTypesOf(const FeedCatalog& catalog) {
  std::set<TypeKey> types;
  for (const auto& [root, table] : catalog.tables) {
    for (const Column& column : table.shape.columns) {
      if (column.type_oid < kFirstUserOid) types.emplace(column.type_oid, column.type_modifier);
    }
  }
  return types;
}

bool HasSameTraits(const TableVersion& left, const TableVersion& right) {
  const auto identity = [](const Column& column) { return IdentityOf(column); };
  return left.is_key_deferrable == right.is_key_deferrable &&
         std::ranges::equal(left.null_columns, right.null_columns, {}, identity, identity) &&
         std::ranges::all_of(left.columns, [&](const Column& column) {
           const auto other = std::ranges::find(right.columns, column.id, &Column::id);
           return other == right.columns.end() || (other->traits == column.traits &&
                                                   other->type.extension == column.type.extension);
         });
}

bool HasColumns(const TableVersion& shape, const std::vector<Attribute>& columns) {
  return shape.columns.size() == columns.size() &&
         std::ranges::all_of(shape.columns, [&](const Column& column) {
           const auto found = std::ranges::lower_bound(columns, column.id, {}, &Attribute::id);
           return found != columns.end() && IdentityOf(*found) == IdentityOf(column);
         });
}

TableSet::TableSet(Connection& connection, const Config& config, FeedCatalog catalog)
    : connection_(connection),
      config_(config),
      catalog_(std::move(catalog)),
      types_(connection),
      marks_(TransactionMarkTable(config.options.topics.OfTransactions(catalog_.database),
                                  catalog_.database)) {
  for (const auto& [root, table] : catalog_.tables) {
    for (const WatchedLeaf& leaf : table.leaves) roots_[leaf.oid] = root;
  }
}

std::vector<Oid> TableSet::LeavesToScan() const {
  std::vector<Oid> leaves;
  for (const auto& [root, table] : catalog_.tables) {
    for (const WatchedLeaf& leaf : table.leaves) {
      if (leaf.life == TableLife::kBackfilling && !table.has_gap()) {
        leaves.push_back(leaf.oid);
      }
    }
  }
  return leaves;
}

bool TableSet::AwaitsScan(const WatchedTable& table) const {
  return table.has_leaf_to_scan() || std::ranges::any_of(catalog_.rescans, [&](const auto& entry) {
           return entry.second.root == table.root();
         });
}

bool TableSet::OwesScan() const {
  if (std::ranges::any_of(catalog_.rescans, [](const auto& entry) { return entry.second.is_owed; }))
    return true;
  return std::ranges::any_of(catalog_.tables, [](const auto& entry) {
    return entry.second.has_gap() || entry.second.has_leaf_to_scan();
  });
}

const WatchedTable* TableSet::Find(Oid relation) const {
  const auto leaf = roots_.find(relation);
  const auto found = catalog_.tables.find(leaf == roots_.end() ? relation : leaf->second);
  return found == catalog_.tables.end() ? nullptr : &found->second;
}

const WatchedTable* TableSet::FindFollowed(Oid relation) const {
  const WatchedTable* table = Find(relation);
  if (table == nullptr || SkipsChanges(table->life)) return nullptr;
  // A publication may send the changes of partitions under their table's name.
  if (relation == table->root() && !table->leaves.empty())
    return table->skips_all_leaves() ? nullptr : table;
  const auto leaf = std::ranges::find(table->leaves, relation, &WatchedLeaf::oid);
  return leaf != table->leaves.end() && leaf->is_skipped() ? nullptr : table;
}

Status TableSet::LoadTypes() {
  if (!has_types_) TM_TRY(types_.Load(BuiltInTypesOf(catalog_)));
  has_types_ = true;
  return {};
}

Result<const TableVersion*> TableSet::Latest(Oid root) {
  const TableVersion*& latest = latest_[root];
  if (latest == nullptr) {
    TM_TRY(LoadTypes());
    TM_ASSIGN(auto subject,
              SubjectOf(connection_, config_, catalog_, types_, catalog_.tables.at(root).shape));
    latest = &versions_.emplace_back(catalog_.rules.Learn(config_.rules(), std::move(subject)));
  }
  return latest;
}

Result<TableVersion> TableSet::Preview(const TableVersion& shape) {
  if (!catalog_.rules.Applies(config_.rules())) return shape;
  TM_ASSIGN(auto subject, SubjectOf(connection_, config_, catalog_, types_, shape));
  const auto known = catalog_.tables.find(shape.table_id);
  const bool joins = known == catalog_.tables.end() || known->second.shape.path != shape.path;
  return catalog_.rules.Preview(config_.rules(), std::move(subject), joins);
}

Result<const TableVersion*> TableSet::TakeShown(Oid root) {
  TM_ASSIGN(const TableVersion* latest, Latest(root));
  return &versions_.emplace_back(catalog_.rules.TakeShown(*latest));
}

const TablePath* TableSet::PathOf(const WatchedTable& table, std::string_view schema,
                                  std::string_view name) {
  if (!catalog_.routes_partitions || !table.partitioned) return nullptr;
  return &*partitions_.insert({table.shape.path.database, std::string(schema), std::string(name)})
               .first;
}

const TablePath* TableSet::PathOf(Oid leaf) {
  const WatchedTable* table = Find(leaf);
  const WatchedLeaf* found = table == nullptr ? nullptr : table->FindLeaf(leaf);
  return found == nullptr ? nullptr : PathOf(*table, found->schema, found->name);
}

Status TableSet::AdoptShape(Oid root, const TableVersion& shape, const Notify& notify) {
  if (IsSameShape(catalog_.tables.at(root).shape, shape)) return {};
  Row notice{.operation = Operation::kDefine};
  TM_ASSIGN(notice.before_table, Latest(root));
  TableVersion& kept = Edit(root).shape;
  kept.columns = shape.columns;
  kept.null_columns = shape.null_columns;
  kept.key = shape.key;
  kept.is_key_deferrable = shape.is_key_deferrable;
  ++kept.version;
  latest_.erase(root);
  TM_ASSIGN(notice.table, Latest(root));
  FollowRules(*notice.before_table, *notice.table);
  return notify(notice);
}

Status TableSet::Redefine(Oid root, const TablePath& path, const std::string& topic,
                          const Notify& notify) {
  Row notice{.operation = Operation::kDefine};
  TM_ASSIGN(notice.before_table, Latest(root));
  TableVersion& kept = Edit(root).shape;
  kept.path = path;
  kept.topic = topic;
  ++kept.version;
  latest_.erase(root);
  TM_ASSIGN(notice.table, Latest(root));
  return notify(notice);
}

void TableSet::FollowRules(const TableVersion& old, const TableVersion& next) {
  WatchedTable& table = Edit(next.table_id);
  if (const std::optional<Error> misfit = FindMisfit(next)) {
    LogWarning(misfit->In(table.name + " is held back"));
    return table.Apply(TableEvent::kGapReached);
  }
  const Catchup catchup = CatchupBetween(old, next);
  if (catchup == Catchup::kNothing || table.skips_all_leaves()) return;
  LogInfo("the rules hold for other columns of {} now, so its rows are sent again", table.name);
  catchup == Catchup::kScan ? OweScan(table.root()) : table.Apply(TableEvent::kGapReached);
}

void TableSet::NoteRelatives(const TableFacts& facts) {
  if (pg::NoteRelatives(config_, facts.listed, facts.tree, facts.definitions, catalog_))
    ++generation_;
}

FeedCatalog& TableSet::EditHeader() {
  is_header_changed_ = true;
  return catalog_;
}

WatchedTable& TableSet::Edit(Oid root) {
  ++generation_;
  changed_.insert(root);
  return catalog_.tables.at(root);
}

void TableSet::Add(WatchedTable table) {
  const Oid root = table.root();
  catalog_.rules.Succeed(config_.rules(), {table.shape, catalog_.names.contains(table.shape.path)});
  std::vector<WatchedLeaf> leaves = std::exchange(table.leaves, {});
  EditHeader().tables.emplace(root, std::move(table));
  SetLeaves(root, std::move(leaves));
}

void TableSet::Remove(Oid root) {
  SetLeaves(root, {});
  latest_.erase(root);
  EditHeader().tables.erase(root);
}

void TableSet::AdoptLeaf(Oid root, WatchedLeaf leaf) {
  // The catalog gives no filenode for a partition that is no longer in its table.
  leaf.Apply(leaf.filenode == 0 ? TableEvent::kFoundGone : TableEvent::kAttached);
  leaf.scan = ++EditHeader().last_scan;
  std::vector<WatchedLeaf> leaves = catalog_.tables.at(root).leaves;
  const auto place = std::ranges::lower_bound(leaves, leaf.oid, {}, &WatchedLeaf::oid);
  leaves.insert(place, std::move(leaf));
  SetLeaves(root, std::move(leaves));
}

void TableSet::SetLeaves(Oid root, std::vector<WatchedLeaf> leaves) {
  WatchedTable& table = Edit(root);
  for (const WatchedLeaf& leaf : table.leaves) {
    // The leaf may have moved to another table already.
    if (const auto held = roots_.find(leaf.oid); held != roots_.end() && held->second == root) {
      roots_.erase(held);
    }
  }
  table.leaves = std::move(leaves);
  for (const WatchedLeaf& leaf : table.leaves) roots_[leaf.oid] = root;
}

void TableSet::Apply(const std::vector<Oid>& leaves, TableEvent event) {
  for (const Oid oid : leaves) {
    std::vector<WatchedLeaf>& all = Edit(roots_.at(oid)).leaves;
    std::ranges::find(all, oid, &WatchedLeaf::oid)->Apply(event);
  }
}

void TableSet::OweScan(Oid root) {
  if (catalog_.tables.at(root).shape.key.empty()) return Edit(root).Apply(TableEvent::kGapReached);
  for (WatchedLeaf& leaf : Edit(root).leaves) {
    leaf.Apply(TableEvent::kScanOwed);
    leaf.scan = ++EditHeader().last_scan;
  }
}

void TableSet::AddRescan(Rescan rescan) {
  const uint32_t number = ++EditHeader().last_scan;
  catalog_.rescans[number] = std::move(rescan);
  changed_rescans_.insert(number);
  ++generation_;
}

Rescan& TableSet::EditRescan(uint32_t number) {
  changed_rescans_.insert(number);
  return catalog_.rescans.at(number);
}

void TableSet::RemoveRescan(uint32_t number) {
  catalog_.rescans.erase(number);
  changed_rescans_.insert(number);
  ++generation_;
}

void TableSet::PutChanges(SourceState& state, bool all) {
  if (std::exchange(is_header_changed_, false) || all) PutHeader(catalog_, state);
  if (all) {
    for (const auto& [root, table] : catalog_.tables) changed_.insert(root);
  }
  for (const Oid root : changed_) PutTable(catalog_, root, state);
  changed_.clear();
  for (const uint32_t number : changed_rescans_) PutRescan(catalog_, number, state);
  changed_rescans_.clear();
  catalog_.rules.PutChanges(state, all);
}

}  // namespace tidemark::pg
