#include "sink/iceberg/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "columnar/schema.h"
#include "row/matching_column.h"

namespace tidemark::iceberg {
namespace {

void MakeOptional(Field& field) {
  field.is_required = false;
  for (Field& child : field.children) MakeOptional(child);
}

// Returns `field`, promoted if `other` is wider.
Field Widened(Field field, const Field& other) {
  if (!field.is_nested() && IsAsWide(other, field)) {
    field.kind = other.kind;
    field.precision = other.precision;
  }
  MakeOptional(field);
  return field;
}

// Enough of a version to match columns with.
TableVersion VersionOf(const Layout& layout) {
  TableVersion version;
  for (size_t place = 0; place < layout.columns.size(); ++place)
    version.columns.push_back({.name = layout.columns[place].name, .id = layout.column_ids[place]});
  return version;
}

// Gives the columns that have no field the table's fields of their names. Another shard, or an
// attempt that crashed, may have reserved them.
void Adopt(const Metadata& table, const History& history, Layout& layout) {
  const auto adopt_from = [&](const Fields& schema, int32_t above) {
    for (size_t place = 0; place < layout.fields.size(); ++place) {
      const Field& column = layout.columns[place];
      if (layout.fields[place].id != 0) continue;
      const auto found = std::ranges::find(schema, column.name, &Field::name);
      if (found == schema.end() || found->id <= above || layout.retired.contains(found->id) ||
          FindField(layout.fields, found->id) != nullptr ||
          !(IsAsWide(*found, column) || IsAsWide(column, *found)))
        continue;
      layout.fields[place] = Widened(*found, column);
    }
  };
  adopt_from(table.schema, 0);
  for (const auto& [id, schema] : history.schemas | std::views::reverse)
    adopt_from(schema, layout.reserved_above);
}

std::optional<Change> Reserve(const Table& table, const Layout& layout) {
  const Metadata& metadata = table.metadata();
  Fields schema = metadata.schema;
  int32_t last = metadata.last_field_id;
  for (size_t place = 0; place < layout.fields.size(); ++place) {
    if (layout.fields[place].id != 0) continue;
    std::erase_if(schema, [&](const Field& old) { return old.name == layout.columns[place].name; });
    AssignIds(schema.emplace_back(layout.columns[place]), last);
  }
  if (last == metadata.last_field_id) return std::nullopt;
  Change change(table.name(), metadata);
  AddSchema(metadata, schema, change);
  return change;
}

std::set<int32_t> FieldsOfOtherShards(const Table& table) {
  const Warehouse& warehouse = table.warehouse();
  std::set<int32_t> ids;
  if (table.metadata().Property(kFeedProperty) != warehouse.feed_id) return ids;
  for (const auto& [name, value] : table.metadata().properties) {
    if (!name.starts_with(Claim::kPropertyPrefix) ||
        name == Claim::PropertyOf(warehouse.shard.value_or(0)))
      continue;
    for (const auto& [id, field_name] : Claim::Parse(value).fields) ids.insert(id);
  }
  return ids;
}

}  // namespace

Fields ColumnsOf(const TableVersion& version) {
  Fields columns;
  for (const Column& column : version.columns) columns.push_back(columnar::FieldOf(column));
  return columns;
}

bool Fits(const Layout& layout, const TableVersion& version) {
  return layout.key == version.key &&
         std::ranges::equal(layout.column_ids, version.columns, {}, {}, &Column::id) &&
         layout.columns == ColumnsOf(version);
}

Result<Layout> Evolve(Table& table, const Layout& before, const TableVersion& version,
                      const History* history) {
  if (version.FindColumn(kShardColumn) || version.columns.empty()) {
    return Error{version.columns.empty()
                     ? version.topic + " has no columns, which an Iceberg table needs"
                     : fmt::format("{} has a column named {}, which a feed keeps for itself",
                                   version.topic, kShardColumn),
                 "leave it out"};
  }
  Layout layout = before;
  layout.columns = ColumnsOf(version);
  layout.key = version.key;
  layout.column_ids.clear();
  layout.fields.assign(layout.columns.size(), {});
  const TableVersion old = VersionOf(before);
  for (size_t place = 0; place < layout.columns.size(); ++place) {
    const auto match = FindMatchingColumn(version, place, old);
    layout.column_ids.push_back(version.columns[place].id);
    if (!match || !IsAsWide(layout.columns[place], before.columns[*match])) continue;
    layout.fields[place] = Widened(before.fields[*match], layout.columns[place]);
    layout.fields[place].name = layout.columns[place].name;
  }
  for (const Field& field : before.fields) {
    if (FindField(layout.fields, field.id) == nullptr) layout.retired.insert(field.id);
  }
  if (FindField(layout.fields, 0) == nullptr) return layout;
  TM_ASSIGN(History loaded, history != nullptr ? *history : table.Reload());
  TM_TRY(table.Alter(std::move(loaded), [&](const History& now) {
    Adopt(table.metadata(), now, layout);
    return Reserve(table, layout);
  }));
  return layout;
}

Fields MergedSchema(const Table& table, const Layout& layout) {
  const Warehouse& warehouse = table.warehouse();
  const Claim claim = table.claim();
  const std::set<int32_t> of_others = FieldsOfOtherShards(table);
  Fields schema;
  std::map<std::string, int32_t> given;  // The names that this writer gives now, with their fields.
  for (const Field& field : table.metadata().schema) {
    if (layout.retired.contains(field.id) && !of_others.contains(field.id)) continue;
    const Field* own = FindField(layout.fields, field.id);
    schema.push_back(own == nullptr ? field : Widened(field, *own));
    schema.back().is_required = false;
    // Of several shards, the first to rename a column does so for all.
    const auto claimed = claim.fields.find(field.id);
    if (own != nullptr &&
        (!warehouse.shard || (claimed != claim.fields.end() && claimed->second != own->name)))
      given[schema.back().name = own->name] = field.id;
  }
  for (const Field& field : layout.fields) {
    if (FindField(schema, field.id) == nullptr) given[schema.emplace_back(field).name] = field.id;
  }
  for (Field& field : schema) {
    const auto taken = given.find(field.name);
    if (taken != given.end() && taken->second != field.id)
      field.name = fmt::format("tidemark_dropping_{}", field.id);
  }
  if (warehouse.shard) return schema;
  std::ranges::stable_sort(schema, {}, [&](const Field& field) {
    return std::ranges::find(layout.fields, field.id, &Field::id);
  });
  return schema;
}

void AddSchema(const Metadata& table, const Fields& fields, Change& change) {
  change.requirements.push_back(
      {{"type", "assert-last-assigned-field-id"}, {"last-assigned-field-id", table.last_field_id}});
  change.Update("add-schema",
                {{"schema", SchemaAsJson(fields, table.schema_id + 1)},
                 {"last-column-id", std::max(table.last_field_id, HighestId(fields))}});
}

}  // namespace tidemark::iceberg
