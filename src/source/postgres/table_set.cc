#include "source/postgres/table_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

namespace tidemark::pg {
namespace {

bool SameColumn(const Column& a, const Column& b) {
  return a.name == b.name && a.type_oid == b.type_oid && a.type_modifier == b.type_modifier;
}

std::vector<Column> ColumnsOf(const Relation& relation) {
  std::vector<Column> columns;
  columns.reserve(relation.attributes.size());
  for (const Relation::Attribute& attribute : relation.attributes) {
    columns.push_back({attribute.name, attribute.type_oid, attribute.type_modifier});
  }
  return columns;
}

std::vector<std::string> KeyNames(const TableVersion& shape) {
  std::vector<std::string> names;
  names.reserve(shape.key.size());
  for (const size_t position : shape.key) names.push_back(shape.columns[position].name);
  return names;
}

// Under REPLICA IDENTITY FULL every column is marked, so the marks cannot confirm the key.
bool IsKeyOf(const std::vector<std::string>& key, const Relation& relation) {
  size_t marked = 0;
  size_t matched = 0;
  for (const Relation::Attribute& attribute : relation.attributes) {
    if (!attribute.in_identity) continue;
    ++marked;
    matched += std::ranges::count(key, attribute.name);
  }
  return !key.empty() && matched == key.size() && (relation.identity_is_full || marked == matched);
}

}  // namespace

Result<TableVersion> VersionOf(const WatchedTable& table, TypeCatalog& types) {
  TableVersion version = table.shape;
  version.path = {table.path.at(0), table.path.at(1), table.path.at(2)};
  for (Column& column : version.columns) {
    TM_ASSIGN(column.type, types.Get(column.type_oid, column.type_modifier));
  }
  return version;
}

bool SetKey(TableVersion& shape, const std::vector<std::string>& key) {
  shape.key.clear();
  for (const std::string& name : key) {
    if (const auto position = shape.FindColumn(name)) shape.key.push_back(*position);
  }
  return shape.key.size() == key.size();
}

bool HasShape(const Relation& relation, const TableVersion& shape) {
  return std::ranges::is_permutation(ColumnsOf(relation), shape.columns, SameColumn);
}

Error Unfollowable(std::string cause) {
  return {
      std::move(cause) + ", which a feed cannot follow",
      "the changes before that are delivered; end the feed with tidemark drop or CANCEL JOB, clear "
      "the consumers' copy, and create it again; a job can also go on after ALTER CHANGEFEED id "
      "DROP of that table",
      Retry::kNever};
}

TableSet::TableSet(Connection& connection, FeedCatalog catalog)
    : catalog_(std::move(catalog)), types_(connection) {
  for (size_t place = 0; place < catalog_.tables.size(); ++place) {
    places_[catalog_.tables[place].shape.table_id] = place;
    for (const WatchedLeaf& leaf : catalog_.tables[place].leaves) places_[leaf.oid] = place;
  }
}

std::vector<Oid> TableSet::Roots() const {
  std::vector<Oid> roots;
  roots.reserve(catalog_.tables.size());
  for (const WatchedTable& table : catalog_.tables) roots.push_back(table.shape.table_id);
  return roots;
}

std::vector<Oid> TableSet::LeavesToScan() const {
  std::vector<Oid> leaves;
  for (const WatchedTable& table : catalog_.tables) {
    for (const WatchedLeaf& leaf : table.leaves) {
      if (leaf.needs_scan) leaves.push_back(leaf.oid);
    }
  }
  return leaves;
}

const WatchedTable* TableSet::Find(Oid relation) const {
  const auto found = places_.find(relation);
  return found == places_.end() ? nullptr : &catalog_.tables[found->second];
}

const WatchedTable* TableSet::FindFollowed(Oid relation) const {
  const WatchedTable* table = Find(relation);
  if (table == nullptr) return nullptr;
  const auto leaf = std::ranges::find(table->leaves, relation, &WatchedLeaf::oid);
  return leaf != table->leaves.end() && leaf->joining ? nullptr : table;
}

Result<const TableVersion*> TableSet::Adopt(Oid root, std::vector<Column> columns,
                                            const std::vector<std::string>& key) {
  TableVersion& shape = Table(root).shape;
  const TableVersion*& latest = latest_[root];
  if (!std::ranges::is_permutation(columns, shape.columns, SameColumn) || key != KeyNames(shape)) {
    shape.columns = std::move(columns);
    TM_CHECK(SetKey(shape, key));
    ++shape.version;
    changed_ = true;
    latest = nullptr;
    types_.Forget();
  }
  if (latest == nullptr) {
    TM_ASSIGN(TableVersion version, VersionOf(Table(root), types_));
    latest = &versions_.emplace_back(std::move(version));
  }
  return latest;
}

void TableSet::Announce(Relation relation) {
  bindings_.erase(relation.oid);
  relations_[relation.oid] = std::move(relation);
}

Result<const Binding*> TableSet::BindingFor(Oid relation) {
  if (const auto found = bindings_.find(relation); found != bindings_.end()) return &found->second;
  Binding binding;
  if (const WatchedTable* table = FindFollowed(relation)) {
    const auto announced = relations_.find(relation);
    if (announced == relations_.end()) {
      return Error{fmt::format("the server sent a change to {} before its columns", table->name),
                   "", Retry::kWithBackoff};
    }
    TM_ASSIGN(binding, Bind(*table, announced->second));
  }
  return &(bindings_[relation] = std::move(binding));
}

Result<Binding> TableSet::Bind(const WatchedTable& table, const Relation& relation) {
  const Oid root = table.shape.table_id;
  std::vector<std::string> key = KeyNames(table.shape);
  if (!IsKeyOf(key, relation)) key = live_keys_[root];
  if (!IsKeyOf(key, relation)) {
    return Unfollowable(fmt::format("the key or replica identity of {} has changed", table.name));
  }
  const TableVersion sent{.columns = ColumnsOf(relation)};
  Binding binding;
  TM_ASSIGN(binding.table, Adopt(root, sent.columns, key));
  for (const Column& column : binding.table->columns) {
    binding.places.push_back(sent.FindColumn(column.name).value_or(0));
  }
  if (std::ranges::is_sorted(binding.places)) binding.places.clear();
  binding.awaits_scan = std::ranges::any_of(table.leaves, &WatchedLeaf::needs_scan);
  return binding;
}

void TableSet::AddLeaf(Oid root, WatchedLeaf leaf) {
  const size_t place = places_.at(root);
  places_[leaf.oid] = place;
  catalog_.tables[place].leaves.push_back(std::move(leaf));
  changed_ = true;
}

void TableSet::Clear(bool WatchedLeaf::* flag, const std::vector<Oid>& leaves) {
  const std::set chosen(leaves.begin(), leaves.end());
  for (WatchedTable& table : catalog_.tables) {
    for (WatchedLeaf& leaf : table.leaves) leaf.*flag &= !chosen.contains(leaf.oid);
  }
  bindings_.clear();
  changed_ = true;
}

void TableSet::SetPublication(PublicationEdition edition) {
  catalog_.publication = edition;
  changed_ = true;
}

void TableSet::SetEndedBy(const std::string& cause, Oid table) {
  catalog_.ended_by_table = table;
  catalog_.ended_by = cause;
  changed_ = true;
}

void TableSet::PutChanges(SourceState& state) {
  if (std::exchange(changed_, false)) PutCatalog(catalog_, state);
}

}  // namespace tidemark::pg
