#include "source/postgres/stream/relation_binder.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/log.h"
#include "row/literal.h"
#include "source/postgres/capture/gap.h"
#include "source/postgres/capture/records.h"
#include "source/postgres/catalog/bounds.h"
#include "source/postgres/catalog/changes.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/stream/column_proof.h"
#include "source/postgres/stream/new_shape.h"

namespace tidemark::pg {
namespace {

size_t CountMarked(const Relation& relation) {
  return std::ranges::count(relation.attributes, true, &Relation::Attribute::in_identity);
}

// Under REPLICA IDENTITY FULL every column is marked, so the marks cannot confirm the key. A
// partition's own key may be only a part of its table's.
bool HasKeyOf(const WatchedTable& table, const TableVersion& shape, const Relation& relation) {
  if (table.definition.key.empty()) return true;
  size_t matched = 0;
  for (const Relation::Attribute& attribute : relation.attributes) {
    if (!attribute.in_identity) continue;
    matched += std::ranges::count_if(
        shape.key, [&](size_t position) { return shape.columns[position].name == attribute.name; });
  }
  const bool has_own_key = table.partitioned && table.definition.key_constraint == 0;
  return matched > 0 &&
         (matched == shape.key.size() || (has_own_key && !relation.identity_is_full)) &&
         (relation.identity_is_full || CountMarked(relation) == matched);
}

// Whether `leaf` has been detached from a table that has lost no column since the last check. If
// such a leaf lacks a column, it was altered on its own, and its changes are not the table's.
bool IsDetachedAndAltered(const WatchedTable& table, Oid leaf, const TableFacts* facts) {
  return table.partitioned && leaf != table.root() && facts != nullptr &&
         facts->FindLeaf(leaf) == nullptr &&
         facts->DefinitionOf(table.root()).dropped == table.definition.dropped;
}

bool HoldsComposite(const Type& type) {
  return type.kind == TypeKind::kComposite || std::ranges::any_of(type.members, HoldsComposite);
}

// Whether each composite in the value has as many fields as its type.
bool Fits(const Cell& cell, const Type& type) {
  if (cell.state != Cell::State::kText || !HoldsComposite(type)) return true;
  Bytes scratch;
  if (type.kind == TypeKind::kComposite) {
    std::vector<Cell> fields(type.members.size());
    return SplitComposite(cell.text, fields, scratch) &&
           std::ranges::equal(fields, type.members, Fits);
  }
  ArrayReader reader(cell.text, type.delimiter, scratch);
  using enum ArrayReader::Token;
  for (auto token = reader.Next(); token != kEnd && token != kMalformed; token = reader.Next()) {
    // One element is enough, since the others are of the same type.
    if (token == kElement && !reader.element().is_null()) {
      return Fits(reader.element(), type.members.front());
    }
  }
  return true;
}

bool Fits(const Change& change, const Binding& binding, const TableVersion& shape) {
  const auto tuple = change.new_cells.empty() ? change.old_cells : change.new_cells;
  return std::ranges::all_of(binding.composites, [&](size_t position) {
    return Fits(tuple[binding.PlaceOf(position)], shape.columns[position].type);
  });
}

bool IsStray(std::span<const Cell> tuple, const Binding& binding) {
  return binding.departed->IsStray([&](size_t part) -> std::optional<std::string_view> {
    const Cell& cell = tuple[binding.PlaceOf(binding.table->key[part])];
    return cell.state == Cell::State::kText ? std::optional(cell.text) : std::nullopt;
  });
}

}  // namespace

Result<bool> RelationBinder::Announce(Oid relation, std::string_view note) {
  bindings_.erase(relation);
  announced_.erase(relation);
  if (note.empty()) return false;
  announced_[relation].note = note;
  TM_ASSIGN(const Announcement announcement, DecodeAnnouncement(note));
  return std::ranges::any_of(announcement.owners,
                             [&](Oid root) { return tables_.catalog().tables.contains(root); });
}

Result<const Binding*> RelationBinder::BindingFor(const Change& change, const Begin& open,
                                                  const Notify& notify) {
  TM_ASSIGN(const Binding* binding, Cached(change.relation_oid, open, notify));
  if (binding->table == nullptr) return binding;
  for (const std::span<const Cell> tuple : {change.old_cells, change.new_cells}) {
    if (tuple.empty()) continue;
    if (tuple.size() != binding->table->columns.size()) {
      return Error{fmt::format("the server sent a row of {} with {} columns, after announcing {}",
                               binding->table->topic, tuple.size(), binding->table->columns.size()),
                   "", Retry::kWithBackoff};
    }
    if (binding->departed != nullptr && IsStray(tuple, *binding)) return &skipped_;
  }
  // The stream says nothing when a composite type gains or loses a field.
  if (Fits(change, *binding, *binding->table) ||
      std::exchange(refreshed_xid_, open.xid) == open.xid) {
    return binding;
  }
  TM_TRY(RefreshTypes(*binding, change, open, notify));
  return Cached(change.relation_oid, open, notify);
}

void RelationBinder::Suspend(Oid root, std::string_view cause) {
  WatchedTable& table = tables_.Edit(root);
  LogWarning("{} {}, so it will start over with a truncate and a scan", table.name, cause);
  table.Apply(TableEvent::kGapReached);
}

void RelationBinder::EndCopy(Oid root) {
  WatchedTable& table = tables_.Edit(root);
  LogWarning("{} leaves before the scan that its schema change needs, so its copy stays as it was",
             table.name);
  table.Apply(TableEvent::kGapReached);
}

Result<bool> RelationBinder::HoldBackIfRestarting(Oid root) {
  const CatalogImage* image = catalog_.Current();
  if (image == nullptr) return false;
  if (image->Find(root) == nullptr) return true;
  TM_ASSIGN(const CatalogWatch::Report report, watch_.Check(*image, clock_));
  for (const AlteredTable& altered : report.changes.altered) {
    if (altered.live.root() == root && HoldsRowsBack(altered, config_.options))
      Suspend(root, "has rewritten rows");
  }
  if (!std::ranges::binary_search(report.changes.left, root)) return false;
  // The scan under the new name brings every change, so the old name's copy can stay as it is.
  const WatchedTable& table = *tables_.Find(root);
  if (std::ranges::count(report.changes.joined, root, &WatchedTable::root) != 0 &&
      HasRewrittenColumn(table, *image->Find(root), table.definition.key))
    EndCopy(root);
  return true;
}

Result<const Binding*> RelationBinder::Cached(Oid relation, const Begin& open,
                                              const Notify& notify) {
  if (generation_ == tables_.generation()) {
    if (const auto found = bindings_.find(relation); found != bindings_.end())
      return &found->second;
  }
  if (tables_.Find(relation) == nullptr) TM_TRY(AdoptIfPartition(relation));
  Binding binding;
  if (const WatchedTable* table = tables_.FindFollowed(relation)) {
    const auto announced = announced_.find(relation);
    if (announced == announced_.end()) {
      return Error{fmt::format("the server sent a change to {} before its columns", table->name),
                   "", Retry::kWithBackoff};
    }
    TM_ASSIGN(binding, Bind(*table, announced->second, open, notify));
  }
  if (std::exchange(generation_, tables_.generation()) != tables_.generation()) bindings_.clear();
  return &(bindings_[relation] = std::move(binding));
}

// A partition is published with its table, so it can stream before the marker at which it would
// join.
Status RelationBinder::AdoptIfPartition(Oid relation) {
  const auto announced = announced_.find(relation);
  if (announced == announced_.end() || std::exchange(announced->second.is_unrelated, true))
    return {};
  TM_ASSIGN(const Announcement announcement, DecodeAnnouncement(announced->second.note));
  const auto root = std::ranges::find_if(
      announcement.owners, [&](Oid owner) { return tables_.catalog().tables.contains(owner); });
  if (root == announcement.owners.end()) return {};
  WatchedLeaf leaf;
  if (announcement.finding != Announcement::Finding::kPresent) {
    // An exact copy keeps no history, and would only have to remove a former partition's rows
    // again.
    if (config_.options.needs.exact_copy && config_.options.on_drop != OnRemoval::kIgnore)
      return {};
    TM_ASSIGN(const Relation sent, DecodeRelation(announcement));
    if (announcement.finding == Announcement::Finding::kDoubtful) {
      return Gap(fmt::format("{}.{} is gone, and nothing tells whether it was a partition of {}",
                             sent.schema, sent.name, tables_.catalog().tables.at(*root).name));
    }
    leaf = {relation, sent.schema, sent.name};
  } else {
    const TableFacts* facts = catalog_.Best().Find(*root);
    const RelationInfo* found = facts == nullptr ? nullptr : facts->FindLeaf(relation);
    if (found == nullptr) return {};
    leaf = DescribeLeaf(*found);
    leaf.membership = facts->MembershipOf(relation).id;
    TM_ASSIGN(const TableVersion* latest, tables_.Latest(*root));
    HideBounds(*latest, leaf);
  }
  LogInfo("the new partition {}.{} joins the feed", leaf.schema, leaf.name);
  tables_.AdoptLeaf(*root, std::move(leaf));
  return {};
}

// An exact copy is about to remove all the rows of a partition that has left, and so needs none of
// its changes.
bool RelationBinder::HasLeftCopy(const WatchedTable& table, Oid relation) {
  const SourceOptions& options = config_.options;
  if (!options.needs.exact_copy || options.on_drop != OnRemoval::kEmit || relation == table.root())
    return false;
  const CatalogImage* image = catalog_.Current();
  const TableFacts* facts = image == nullptr ? nullptr : image->Find(table.root());
  return facts != nullptr && facts->FindLeaf(relation) == nullptr;
}

// Whether a rewrite may have given the table rows that an exact copy lacks. The stream does not
// show a rewrite that keeps a column's type, and after a drop the catalog does not either.
bool RelationBinder::MayHaveOtherRows(const WatchedTable& table) {
  const CatalogImage* image = config_.options.needs.exact_copy ? catalog_.Current() : nullptr;
  if (image == nullptr) return false;
  const TableFacts* facts = image->Find(table.root());
  return facts == nullptr || HasRewrittenColumn(table, *facts);
}

// Whether the sink's copy has every row that the table had before any rewrite.
bool RelationBinder::HasSentAllRows(const WatchedTable& table, const TableVersion& latest) const {
  return config_.options.needs.whole_copy && table.added_at == Lsn() &&
         !tables_.AwaitsScan(table) && (latest.plan == nullptr || latest.plan->former.empty());
}

Result<Binding> RelationBinder::Bind(const WatchedTable& table, Announced& announced,
                                     const Begin& open, const Notify& notify) {
  if (!announced.relation) {
    TM_ASSIGN(const Announcement announcement, DecodeAnnouncement(announced.note));
    TM_ASSIGN(announced.relation, DecodeRelation(announcement));
  }
  const Relation& relation = *announced.relation;
  if (HasLeftCopy(table, relation.oid)) return Binding();
  const bool may_have_other_rows = MayHaveOtherRows(table);
  bool is_leaving = false;
  if (may_have_other_rows) {
    TM_ASSIGN(is_leaving, HoldBackIfRestarting(table.root()));
  }
  if (SkipsChanges(table.life)) return Binding();
  auto places = PlacesOf(table.shape, relation);
  TM_ASSIGN(const TableVersion* latest, tables_.Latest(table.root()));
  ColumnProof::Verdict proof;
  if (latest->plan != nullptr && !latest->plan->singled_out.empty() &&
      announced.bound_to != latest) {
    TM_ASSIGN(proof, ColumnProof(tables_, catalog_, log_)
                         .Prove(table, relation, latest->plan->singled_out, open));
    if (!proof.ids && proof.is_gone && table.partitioned) {
      if (!std::exchange(announced.is_stray, true)) {
        LogWarning(
            "{}.{} has left {}, and which columns the rules mean in it cannot be told, so its last "
            "changes are skipped",
            relation.schema, relation.name, table.name);
      }
      return Binding();
    }
    if (!proof.ids) {
      Suspend(table.root(), "has been altered too often to tell which columns its rules mean");
      return Binding();
    }
  }
  // Two columns may have traded names. A partition has a column order of its own, which would hide
  // such a swap.
  const bool is_sure = places && !proof.ids &&
                       (std::exchange(announced.is_identified, true) ||
                        (!table.partitioned && std::ranges::is_sorted(*places)));
  TableVersion shape;
  if (!is_sure) {
    announced.is_identified = true;
    const TableFacts* facts = catalog_.Best().Find(table.root());
    TM_ASSIGN(shape, Identify(table, relation, facts, proof.ids));
    if (LosesColumn(table.shape, shape)) {
      const bool is_stray = IsDetachedAndAltered(table, relation.oid, facts);
      announced.is_identified = !is_stray;
      if (is_stray) return Binding();
      tables_.Edit(table.root()).lost_column = true;
    }
  }
  if (!HasKeyOf(table, is_sure ? table.shape : shape, relation)) {
    Suspend(table.root(), "has changed its key or replica identity");
    return Binding();
  }
  if (!is_sure && is_leaving) {
    TM_ASSIGN(const TableVersion next, WithTypes(shape, tables_.types()));
    if (EmptiesCopy(*latest, next, config_.options.needs)) {
      EndCopy(table.root());
      return Binding();
    }
  }
  if (!is_sure) {
    TM_TRY(tables_.AdoptShape(table.root(), shape, notify));
    if (SkipsChanges(table.life)) return Binding();
    places = PlacesOf(table.shape, relation);
  }
  Binding binding{.places = places.value_or(std::vector<size_t>())};
  if (std::ranges::is_sorted(binding.places)) binding.places.clear();
  TM_ASSIGN(binding.table, tables_.Latest(table.root()));
  announced.bound_to = binding.table;
  for (size_t position = 0; position < table.shape.columns.size(); ++position) {
    if (HoldsComposite(table.shape.columns[position].type)) binding.composites.push_back(position);
  }
  binding.logs_part_of_key = CountMarked(relation) < table.shape.key.size();
  if (relation.oid != table.root()) {
    binding.partition = tables_.PathOf(table, relation.schema, relation.name);
    const CatalogImage* image = catalog_.Current();
    binding.departed = DepartedLeaf::Of(table, relation.oid,
                                        image == nullptr ? nullptr : image->Find(table.root()));
  }
  binding.awaits_scan = may_have_other_rows || tables_.AwaitsScan(table);
  binding.only_replaces = is_leaving && HasSentAllRows(table, *binding.table);
  return binding;
}

// Returns the shape that the relation's columns stand for. The shape is empty, and so has no key,
// if one of the key's columns is gone.
Result<TableVersion> RelationBinder::Identify(const WatchedTable& table, const Relation& relation,
                                              const TableFacts* facts,
                                              const std::optional<ColumnIds>& proven) {
  const TableVersion& last = table.shape;
  const TableFacts gone;
  if (facts == nullptr) facts = &gone;
  const Definition& root = facts->DefinitionOf(table.root());
  const ColumnIds ids =
      proven ? *proven : GuessColumnIds(relation, table, root, facts->DefinitionOf(relation.oid));

  TableVersion shape{.is_key_deferrable = last.is_key_deferrable,
                     .null_columns = last.null_columns};
  tables_.types().Forget();
  tables_.types().Learn(facts->types);
  shape.columns.reserve(relation.attributes.size());
  for (const Relation::Attribute& sent : relation.attributes) {
    Column column{sent.name, sent.type_oid, sent.type_modifier, {}, ids[shape.columns.size()]};
    const auto alike = std::ranges::find_if(last.columns, [&](const Column& old) {
      return old.id == column.id && old.type_oid == sent.type_oid &&
             old.type_modifier == sent.type_modifier;
    });
    if (alike != last.columns.end()) {
      column.type = alike->type;
      column.traits = alike->traits;
    } else if (sent.type_oid >= kFirstUserOid) {
      TM_TRY(tables_.LoadTypes());
      TM_ASSIGN(column.type, tables_.types().Get(sent.type_oid, sent.type_modifier));
    }
    const auto now = std::ranges::find(root.columns, column.id, &Attribute::id);
    if (alike == last.columns.end() && now != root.columns.end() &&
        now->type_oid == sent.type_oid) {
      column.traits = NeededTraits(*now, column.type, config_.options);
    }
    shape.columns.push_back(std::move(column));
  }
  if (std::ranges::count(ids, 0U) == 0) std::ranges::sort(shape.columns, {}, &Column::id);
  for (const uint32_t id : table.definition.key) {
    const auto column = std::ranges::find(shape.columns, id, &Column::id);
    if (column == shape.columns.end()) return TableVersion();
    shape.key.push_back(column - shape.columns.begin());
  }
  return shape;
}

// Takes the composite types from the log if that has them right, and otherwise reads them anew. A
// type may have changed again before any look, and its values are then sent as text.
Status RelationBinder::RefreshTypes(const Binding& binding, const Change& change, const Begin& open,
                                    const Notify& notify) {
  const Oid root = binding.table->table_id;
  TableVersion shape = tables_.Find(root)->shape;
  const auto fits = [&](const TableFacts* facts) -> Result<bool> {
    tables_.types().Forget();
    if (facts != nullptr) tables_.types().Learn(facts->types);
    for (const size_t position : binding.composites) {
      Column& column = shape.columns[position];
      TM_ASSIGN(column.type, tables_.types().Get(column.type_oid, column.type_modifier));
    }
    return Fits(change, binding, shape);
  };
  TM_ASSIGN(bool is_found, fits(catalog_.Best().Find(root)));
  if (is_found) return tables_.AdoptShape(root, shape, notify);
  for (const auto& later : log_.FactsAfter(open.commit_lsn, root).found) {
    TM_ASSIGN(is_found, fits(later.get()));
    if (is_found) return tables_.AdoptShape(root, shape, notify);
  }
  TM_TRY(AwaitVisible(tables_.connection(), {open.xid}));
  TM_ASSIGN(is_found, fits(nullptr));
  return is_found ? tables_.AdoptShape(root, shape, notify) : Status();
}

}  // namespace tidemark::pg
