#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/dump_json.h"
#include "base/varint.h"
#include "columnar/record.h"
#include "sink/avro_container.h"
#include "sink/iceberg/manifest.h"

namespace tidemark::iceberg {
namespace {

constexpr size_t kBoundCharacters = 16;
constexpr size_t kColumnsWithMetricsMax = 100;

Json Required(int id, const char* name, Json type) {
  return {{"name", name}, {"type", std::move(type)}, {"field-id", id}};
}

Json Optional(int id, const char* name, Json type) {
  Json field = Required(id, name, Json::array({"null", std::move(type)}));
  field["default"] = nullptr;
  return field;
}

Json RecordOf(const std::string& name, Json::array_t fields) {
  return {{"type", "record"}, {"name", name}, {"fields", std::move(fields)}};
}

Json ListOf(int element_id, Json type) {
  return {{"type", "array"}, {"items", std::move(type)}, {"element-id", element_id}};
}

// The value's id follows the key's.
Json MapOf(int key_id, const char* type) {
  return {
      {"type", "array"},
      {"logicalType", "map"},
      {"items", RecordOf("k" + std::to_string(key_id) + "_v" + std::to_string(key_id + 1),
                         {Required(key_id, "key", "int"), Required(key_id + 1, "value", type)})}};
}

std::string EntrySchema(const Spec& spec, int version) {
  Json::array_t partition;
  if (spec.shard_field != 0)
    partition.push_back(Optional(spec.partition_field, kShardColumn, "int"));
  Json::array_t file{Required(134, "content", "int"),
                     Required(100, "file_path", "string"),
                     Required(101, "file_format", "string"),
                     Required(102, "partition", RecordOf("r102", partition)),
                     Required(103, "record_count", "long"),
                     Required(104, "file_size_in_bytes", "long"),
                     Optional(108, "column_sizes", MapOf(117, "long")),
                     Optional(109, "value_counts", MapOf(119, "long")),
                     Optional(110, "null_value_counts", MapOf(121, "long")),
                     Optional(137, "nan_value_counts", MapOf(138, "long")),
                     Optional(125, "lower_bounds", MapOf(126, "bytes")),
                     Optional(128, "upper_bounds", MapOf(129, "bytes")),
                     Optional(131, "key_metadata", "bytes"),
                     Optional(132, "split_offsets", ListOf(133, "long")),
                     Optional(135, "equality_ids", ListOf(136, "int")),
                     Optional(140, "sort_order_id", "int"),
                     Optional(143, "referenced_data_file", "string")};
  if (version >= 3) {
    file.insert(file.end(),
                {Optional(142, "first_row_id", "long"), Optional(144, "content_offset", "long"),
                 Optional(145, "content_size_in_bytes", "long")});
  }
  return RecordOf(
             "manifest_entry",
             {Required(0, "status", "int"), Optional(1, "snapshot_id", "long"),
              Optional(3, "sequence_number", "long"), Optional(4, "file_sequence_number", "long"),
              Required(2, "data_file", RecordOf("r2", file))})
      .dump();
}

std::string ListSchema(int version) {
  const Json summary = RecordOf(
      "r508", {Required(509, "contains_null", "boolean"), Optional(518, "contains_nan", "boolean"),
               Optional(510, "lower_bound", "bytes"), Optional(511, "upper_bound", "bytes")});
  Json::array_t fields{Required(500, "manifest_path", "string"),
                       Required(501, "manifest_length", "long"),
                       Required(502, "partition_spec_id", "int"),
                       Required(517, "content", "int"),
                       Required(515, "sequence_number", "long"),
                       Required(516, "min_sequence_number", "long"),
                       Required(503, "added_snapshot_id", "long"),
                       Required(504, "added_files_count", "int"),
                       Required(505, "existing_files_count", "int"),
                       Required(506, "deleted_files_count", "int"),
                       Required(512, "added_rows_count", "long"),
                       Required(513, "existing_rows_count", "long"),
                       Required(514, "deleted_rows_count", "long"),
                       Optional(507, "partitions", ListOf(508, summary)),
                       Optional(519, "key_metadata", "bytes")};
  if (version >= 3) fields.push_back(Optional(520, "first_row_id", "long"));
  return RecordOf("manifest_file", fields).dump();
}

void PutValue(int64_t number, Bytes& out) { AppendZigZag(number, out); }
void PutValue(std::string_view bytes, Bytes& out) { AppendSized(bytes, out); }
void PutNulls(int count, Bytes& out) { out.Append(std::string(count, '\0')); }

template <typename Value>
void PutOptional(const std::optional<Value>& value, Bytes& out) {
  AppendZigZag(value ? 1 : 0, out);
  if (value) PutValue(*value, out);
}

template <typename Value>
void PutMap(const Entry& entry, std::optional<Value> ColumnMetrics::* member, Bytes& out) {
  const auto count = std::ranges::count_if(
      entry.metrics, [&](const ColumnMetrics& column) { return (column.*member).has_value(); });
  PutOptional(count == 0 ? std::nullopt : std::optional<int64_t>(count), out);
  for (const ColumnMetrics& column : entry.metrics) {
    const std::optional<Value>& value = column.*member;
    if (!value) continue;
    PutValue(column.id, out);
    PutValue(*value, out);
  }
  if (count > 0) AppendZigZag(0, out);
}

// A new file inherits its sequence number and its first row's id.
void PutEntry(const Entry& entry, const Spec& spec, int version, Bytes& out) {
  const bool is_added = entry.status == Entry::Status::kAdded;
  PutValue(static_cast<int>(entry.status), out);
  PutOptional(std::optional(entry.snapshot_id), out);
  PutOptional(is_added ? std::nullopt : std::optional(entry.sequence), out);
  PutOptional(is_added ? std::nullopt : std::optional(entry.file_sequence), out);
  PutValue(static_cast<int>(entry.content), out);
  PutValue(entry.path, out);
  PutValue(entry.format, out);
  if (spec.shard_field != 0) PutOptional(entry.shard, out);
  PutValue(entry.rows, out);
  PutValue(entry.bytes, out);
  for (const auto member :
       {&ColumnMetrics::bytes, &ColumnMetrics::values, &ColumnMetrics::nulls, &ColumnMetrics::nans})
    PutMap(entry, member, out);
  PutMap(entry, &ColumnMetrics::lower, out);
  PutMap(entry, &ColumnMetrics::upper, out);
  PutNulls(4, out);
  PutOptional(entry.target.empty() ? std::nullopt : std::optional(entry.target), out);
  if (version < 3) return;
  PutOptional(is_added ? std::nullopt : entry.first_row_id, out);
  PutOptional(entry.vector_offset, out);
  PutOptional(entry.vector_bytes, out);
}

void PutPartitions(const Manifest& manifest, const Spec& spec, Bytes& out) {
  PutValue(1, out);
  if (spec.shard_field != 0) {
    std::vector<int32_t> shards;
    for (const Entry& entry : manifest.entries) {
      if (entry.shard) shards.push_back(*entry.shard);
    }
    std::ranges::sort(shards);
    PutValue(1, out);
    out.Append(static_cast<char>(shards.size() < manifest.entries.size()));
    PutNulls(shards.empty() ? 3 : 1, out);
    for (size_t end = 0; end < 2 && !shards.empty(); ++end) {
      const auto* bound =
          reinterpret_cast<const char*>(end == 0 ? &shards.front() : &shards.back());
      PutOptional(std::optional(std::string_view(bound, sizeof(int32_t))), out);
    }
  }
  PutValue(0, out);
}

void PutManifest(const Manifest& manifest, const Metadata& table, Bytes& out) {
  std::array<int64_t, 3> files{};
  std::array<int64_t, 3> rows{};
  int64_t oldest = manifest.sequence;
  for (const Entry& entry : manifest.entries) {
    ++files.at(static_cast<size_t>(entry.status));
    rows.at(static_cast<size_t>(entry.status)) += entry.rows;
    if (entry.is_live()) oldest = std::min(oldest, entry.sequence);
  }
  PutValue(manifest.path, out);
  for (const int64_t number :
       {manifest.bytes, int64_t{manifest.spec_id}, int64_t{manifest.has_data ? 0 : 1},
        manifest.sequence, oldest, manifest.snapshot_id, files[1], files[0], files[2], rows[1],
        rows[0], rows[2]})
    PutValue(number, out);
  PutPartitions(manifest, table.specs.at(manifest.spec_id), out);
  PutNulls(1, out);
  if (table.format_version >= 3) PutOptional(manifest.first_row_id, out);
}

std::string ContainerOf(const std::string& schema,
                        const std::map<std::string, std::string>& metadata, const Bytes& records,
                        size_t count) {
  const AvroContainer container(Compression::kGzip);
  Bytes file;
  container.WriteHeader(schema, metadata, file);
  container.WriteBlock(records.view(), count, file);
  return std::string(file.view());
}

// Big-endian two's complement, in the fewest bytes.
std::string DecimalBound(columnar::Int128 number) {
  std::string bytes;
  do {
    bytes.insert(bytes.begin(), static_cast<char>(number));
    number >>= 8;
  } while (number != ((bytes.front() & 0x80) != 0 ? -1 : 0));
  return bytes;
}

// A long text is cut. An upper bound then gets a higher last byte, if it can.
std::optional<std::string> BoundOf(const Field& field, std::string_view value, bool is_upper) {
  using columnar::Kind;
  if (value.empty()) return std::nullopt;
  if (field.kind == Kind::kDecimal)
    return DecimalBound(columnar::NumberOf<columnar::Int128>(value));
  if (columnar::FixedBytes(field.kind) != 0) return std::string(value.substr(1));
  const std::string_view whole = columnar::BytesOf(value);
  std::string cut(whole.substr(0, field.kind == Kind::kString
                                      ? OffsetOfCharacter(whole, kBoundCharacters)
                                      : kBoundCharacters));
  if (!is_upper || cut.size() == whole.size()) return cut;
  while (!cut.empty() && static_cast<uint8_t>(cut.back()) >= 0x7F) cut.pop_back();
  if (cut.empty()) return std::nullopt;
  ++cut.back();
  return cut;
}

}  // namespace

std::string ManifestFile(const Manifest& manifest, const Metadata& table) {
  const Spec& spec = table.specs.at(manifest.spec_id);
  Bytes records;
  for (const Entry& entry : manifest.entries) PutEntry(entry, spec, table.format_version, records);
  return ContainerOf(EntrySchema(spec, table.format_version),
                     {{"schema", DumpJson(SchemaAsJson(table.schema, table.schema_id))},
                      {"schema-id", std::to_string(table.schema_id)},
                      {"partition-spec", SpecFieldsAsJson(spec).dump()},
                      {"partition-spec-id", std::to_string(manifest.spec_id)},
                      {"format-version", std::to_string(table.format_version)},
                      {"content", manifest.has_data ? "data" : "deletes"}},
                     records, manifest.entries.size());
}

std::string ManifestListFile(const Contents& contents, const Snapshot& snapshot,
                             const Metadata& table) {
  Bytes records;
  for (const auto& manifest : contents) PutManifest(*manifest, table, records);
  return ContainerOf(
      ListSchema(table.format_version),
      {{"snapshot-id", std::to_string(snapshot.id)},
       {"parent-snapshot-id", snapshot.parent ? std::to_string(*snapshot.parent) : "null"},
       {"sequence-number", std::to_string(snapshot.sequence)},
       {"format-version", std::to_string(table.format_version)}},
      records, contents.size());
}

void SetMetrics(const Fields& fields, std::span<const columnar::FieldStatistics> statistics,
                Entry& entry) {
  entry.metrics.clear();
  for (const columnar::FieldStatistics& column : statistics) {
    const Field* field = FindField(fields, column.id);
    if (field == nullptr || entry.metrics.size() == kColumnsWithMetricsMax) continue;
    entry.metrics.push_back({.id = column.id,
                             .bytes = column.bytes,
                             .values = entry.rows,
                             .nulls = column.nulls,
                             .lower = BoundOf(*field, column.min, false),
                             .upper = BoundOf(*field, column.max, true)});
  }
}

}  // namespace tidemark::iceberg
