#include "sink/iceberg/admission.h"

#include <fmt/core.h>

#include <algorithm>

#include "columnar/schema.h"
#include "sink/iceberg/layout.h"

namespace tidemark::iceberg {
namespace {

Result<bool> HasRows(Table& table) {
  TM_ASSIGN(const Contents* contents, table.ReadContents());
  int64_t rows = 0;
  ForEachFile(*contents, [&](const Entry& file) {
    if (file.content != Entry::Content::kEqualityDeletes)
      rows += file.is_data() ? file.rows : -file.rows;
  });
  return rows > 0;
}

bool IsOwn(const Table& table) {
  return table.metadata().Property(kFeedProperty) == table.warehouse().feed_id;
}

// A dropped field's values are still in the files, so its id must not come back. Only another shard
// can have reserved an id that a newcomer should take.
int32_t HighestUsedId(const Table& table) {
  const Metadata& metadata = table.metadata();
  if (!table.warehouse().shard) return metadata.last_field_id;
  int32_t highest = HighestId(metadata.schema);
  for (const auto& [name, value] : metadata.properties) {
    if (name.starts_with(Claim::kPropertyPrefix))
      highest = std::max(highest, Claim::Parse(value).highest_field);
  }
  return highest;
}

// The rows that stay are found by their keys' fields.
Status CheckKeptRows(const Table& table, const TableVersion& version) {
  const std::string name = "the Iceberg table " + table.name().ToString();
  const char* remedy = "scan it, with existing_rows=replace in the sink's URI";
  if (table.warehouse().shard)
    return Error{name + " has rows already, and nothing says which shard has each", remedy};
  const Fields& schema = table.metadata().schema;
  const Fields columns = ColumnsOf(version);
  for (size_t place = 0; place < columns.size(); ++place) {
    const Field& column = columns[place];
    const auto field = std::ranges::find(schema, column.name, &Field::name);
    const bool fits = field == schema.end() ? std::ranges::count(version.key, place) == 0
                                            : IsAsWide(*field, column) || IsAsWide(column, *field);
    if (fits) continue;
    return Error{fmt::format("{} has rows already, and no column {} for the type {}", name,
                             column.name, version.columns[place].type.name),
                 remedy};
  }
  return {};
}

Status CheckForm(const Table& table) {
  const Metadata& metadata = table.metadata();
  const Warehouse& warehouse = table.warehouse();
  const std::string name = "the Iceberg table " + table.name().ToString();
  if (warehouse.config.format_version.value_or(3) < metadata.format_version)
    return Error{name + " has format version 3 already",
                 "remove format_version from the sink's URI"};
  if (warehouse.shard || metadata.specs.at(metadata.spec_id).shard_field == 0) return {};
  return Error{name + " is partitioned for a feed with shards", "drop it"};
}

std::optional<Change> NextStepToConform(const Table& table) {
  const Metadata& metadata = table.metadata();
  Change change(table.name(), metadata);
  const int version = table.warehouse().config.format_version.value_or(2);
  if (version > metadata.format_version) {
    change.Update("upgrade-format-version", {{"format-version", version}});
    return change;
  }
  if (!table.warehouse().shard || metadata.specs.at(metadata.spec_id).shard_field != 0)
    return std::nullopt;
  const auto column = std::ranges::find(metadata.schema, kShardColumn, &Field::name);
  if (column == metadata.schema.end()) {
    Fields schema = metadata.schema;
    schema.push_back({kShardColumn, columnar::Kind::kInt, metadata.last_field_id + 1});
    AddSchema(metadata, schema, change);
    change.Update("set-current-schema", {{"schema-id", -1}});
    return change;
  }
  change.requirements.push_back(
      {{"type", "assert-default-spec-id"}, {"default-spec-id", metadata.spec_id}});
  const Json fields = SpecFieldsAsJson({column->id, metadata.last_partition_field_id + 1});
  change.Update("add-spec", {{"spec", {{"spec-id", metadata.spec_id + 1}, {"fields", fields}}}});
  change.Update("set-default-spec", {{"spec-id", -1}});
  return change;
}

}  // namespace

Result<std::optional<History>> Examine(Table& table, const Newcomer& newcomer) {
  TM_ASSIGN(auto history, table.Load());
  if (!history) return history;
  TM_TRY(CheckForm(table));
  const ExistingRows existing = table.warehouse().config.existing_rows;
  if (IsOwn(table) || (newcomer.is_scanned && existing == ExistingRows::kReplace)) return history;
  TM_ASSIGN(const bool has_rows, HasRows(table));
  if (!has_rows) return history;
  const bool has_key = !newcomer.version.key.empty();
  if (newcomer.is_scanned && (existing == ExistingRows::kRefuse || !has_key))
    return HasRowsAlready("the Iceberg table " + table.name().ToString(), has_key);
  TM_TRY(CheckKeptRows(table, newcomer.version));
  return history;
}

Result<TableState> Admit(Table& table, const Newcomer& newcomer, std::optional<History> history) {
  const Warehouse& warehouse = table.warehouse();
  const TableVersion& version = newcomer.version;
  if (!history && !version.columns.empty() && !version.FindColumn(kShardColumn)) {
    TM_ASSIGN(history,
              table.Create(ColumnsOf(version), warehouse.config.format_version.value_or(2)));
  }
  const Metadata& metadata = table.metadata();
  const Claim claim = table.claim();
  const bool is_own = IsOwn(table);
  const bool replaces = warehouse.config.existing_rows == ExistingRows::kReplace;
  TableState state{.name = table.name(),
                   .uuid = metadata.uuid,
                   .former_feed = metadata.Property(kFeedProperty),
                   .published = claim.commit,
                   .layout = {.reserved_above = HighestUsedId(table)}};
  state.stage = {
      .is_due = true,
      .starts_over = newcomer.is_scanned &&
                     (is_own ? !newcomer.keeps_own_rows || version.key.empty() : replaces),
      .has_scan = newcomer.is_scanned};
  const Fields former = metadata.schema;
  // The table may have been made for a predecessor that has left before its first snapshot.
  const bool is_unused =
      !metadata.current && metadata.Property(kCreatorProperty) == warehouse.WriterName();
  const History known = history.value_or(History());
  TM_ASSIGN(state.layout, Evolve(table, state.layout, version, &known));
  for (const Field& field : former) {
    const bool was_written = is_own ? claim.fields.contains(field.id) : true;
    if ((is_unused || (state.stage.starts_over && was_written)) && field.name != kShardColumn &&
        FindField(state.layout.fields, field.id) == nullptr)
      state.layout.retired.insert(field.id);
  }
  TM_TRY(Conform(table, known, state.layout));
  return state;
}

Status Conform(Table& table, History history, Layout& layout) {
  TM_TRY(CheckForm(table));
  TM_TRY(table.Alter(std::move(history),
                     [&](const History& /*history*/) { return NextStepToConform(table); }));
  layout.shard_field = table.metadata().specs.at(table.metadata().spec_id).shard_field;
  return {};
}

}  // namespace tidemark::iceberg
