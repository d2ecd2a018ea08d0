#include "source/postgres/stream/column_ids.h"

#include <algorithm>
#include <span>

namespace tidemark::pg {
namespace {

bool IsSame(const Relation::Attribute& sent, const Column& column) {
  return sent.name == column.name && sent.type_oid == column.type_oid &&
         sent.type_modifier == column.type_modifier;
}

uint32_t IdOf(std::string_view name, const auto& columns) {
  const auto found =
      std::ranges::find_if(columns, [&](const auto& column) { return column.name == name; });
  return found == columns.end() ? 0 : found->id;
}

// The ids in `root` of the first columns of `leaf`.
std::optional<ColumnIds> FirstIds(size_t count, const Definition& root, const Definition& leaf) {
  if (count > leaf.columns.size()) return std::nullopt;
  ColumnIds ids;
  ids.reserve(count);
  for (size_t place = 0; place < count; ++place) {
    ids.push_back(IdOf(leaf.columns[place].name, root.columns));
    if (ids.back() == 0) return std::nullopt;  // The leaf has been detached.
  }
  return ids;
}

// If no column has been dropped, the message's columns are the first of those that the relation has
// now, even if they have been renamed since.
std::optional<ColumnIds> IdsByPlace(const Relation& relation, const Definition& known,
                                    const Definition& root, const Definition& leaf) {
  const size_t count = relation.attributes.size();
  if (root.dropped != known.dropped || count < known.columns.size() ||
      count > root.columns.size() ||
      !std::ranges::equal(known.columns, std::span(root.columns).first(known.columns.size()), {},
                          &Attribute::id, &Attribute::id)) {
    return std::nullopt;
  }
  return FirstIds(count, root, leaf);
}

// Whether the relation's columns have the types of `columns`, in the same order.
bool HasTypesOf(const std::vector<Attribute>& columns, const Relation& relation) {
  return std::ranges::equal(columns, relation.attributes, {}, &Attribute::type_oid,
                            &Relation::Attribute::type_oid);
}

ColumnIds IdsByName(const Relation& relation, const WatchedTable& table, const Definition& root) {
  const TableVersion& last = table.shape;
  ColumnIds ids;
  // No backfill can follow for a table that is gone, so a rename is the safer guess.
  const bool is_gone = root.columns.empty();
  const std::vector<Attribute>& latest = is_gone ? table.definition.columns : root.columns;
  if (!PlacesOf(last, relation) && HasTypesOf(latest, relation) &&
      (is_gone ? !table.partitioned
               : std::ranges::equal(latest, relation.attributes, {}, &Attribute::name,
                                    &Relation::Attribute::name))) {
    std::ranges::transform(latest, std::back_inserter(ids), &Attribute::id);
    return ids;
  }
  ids.reserve(relation.attributes.size());
  for (const auto& sent : relation.attributes) ids.push_back(IdOf(sent.name, last.columns));
  for (size_t place = 0; place < ids.size(); ++place) {
    const uint32_t live = IdOf(relation.attributes[place].name, root.columns);
    if (ids[place] == 0 && std::ranges::count(ids, live) == 0) ids[place] = live;
  }
  return ids;
}

const Attribute* FindAttribute(const Definition& definition, uint32_t id) {
  const auto found = std::ranges::find(definition.columns, id, &Attribute::id);
  return found == definition.columns.end() ? nullptr : &*found;
}

// If no column has been added, the message's size tells whether it is from before or after the
// drops.
std::optional<ColumnIds> IdsByCount(const Relation& relation, const WatchedTable& table,
                                    const Definition& root, const Definition& leaf) {
  const Definition& known = table.definition;
  const auto was_known = [&](const Attribute& column) {
    return FindAttribute(known, column.id) != nullptr;
  };
  if (root.last_id != known.last_id || !std::ranges::all_of(root.columns, was_known))
    return std::nullopt;
  const size_t count = relation.attributes.size();
  if (count == root.columns.size()) return FirstIds(count, root, leaf);
  if (count == known.columns.size() && !table.partitioned) return FirstIds(count, known, known);
  return std::nullopt;
}

// A column whose catalog row is the same before and after has had its name throughout.
bool AreUntouched(const std::set<uint32_t>& ids, const Definition& known, const Definition& later) {
  return std::ranges::all_of(ids, [&](uint32_t id) {
    const Attribute* before = FindAttribute(known, id);
    const Attribute* after = FindAttribute(later, id);
    return before != nullptr && after != nullptr && *before == *after;
  });
}

}  // namespace

std::optional<std::vector<size_t>> PlacesOf(const TableVersion& shape, const Relation& relation) {
  const auto& sent = relation.attributes;
  if (sent.size() != shape.columns.size()) return std::nullopt;
  std::vector<size_t> places;
  for (const Column& column : shape.columns) {
    const auto is_it = [&](const auto& attribute) { return IsSame(attribute, column); };
    const size_t place = is_it(sent[places.size()])
                             ? places.size()
                             : std::ranges::find_if(sent, is_it) - sent.begin();
    if (place == sent.size()) return std::nullopt;
    places.push_back(place);
  }
  return places;
}

ColumnIds GuessColumnIds(const Relation& relation, const WatchedTable& table,
                         const Definition& root, const Definition& leaf) {
  return IdsByPlace(relation, table.definition, root, leaf)
      .value_or(IdsByName(relation, table, root));
}

std::optional<ColumnIds> ProveColumnIds(const Relation& relation, const WatchedTable& table,
                                        const Definition& root, const Definition& leaf,
                                        const std::set<uint32_t>& needed) {
  if (auto ids = IdsByPlace(relation, table.definition, root, leaf)) return ids;
  if (auto ids = IdsByCount(relation, table, root, leaf)) return ids;
  if (!AreUntouched(needed, table.definition, root)) return std::nullopt;
  return IdsByName(relation, table, root);
}

std::optional<ColumnIds> IdsOfFormerPartition(const Relation& relation, const WatchedTable& table,
                                              const Definition& root,
                                              const std::set<uint32_t>& needed) {
  ColumnIds ids = IdsByName(relation, table, root);
  const auto is_lacking = [&](const Attribute& column) {
    return FindAttribute(root, column.id) != nullptr && std::ranges::count(ids, column.id) == 0;
  };
  if (!AreUntouched(needed, table.definition, root) || std::ranges::count(ids, 0U) != 0 ||
      !std::ranges::is_sorted(ids) || std::ranges::any_of(table.definition.columns, is_lacking)) {
    return std::nullopt;
  }
  return ids;
}

}  // namespace tidemark::pg
