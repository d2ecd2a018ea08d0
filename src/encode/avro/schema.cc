#include "encode/avro/schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/json_string.h"
#include "base/text.h"
#include "encode/avro/value.h"
#include "encode/enriched.h"
#include "encode/formats.h"
#include "row/names.h"

namespace tidemark {
namespace {

using Fields = std::vector<std::string>;

constexpr std::string_view kString = R"("string")";
constexpr std::string_view kLong = R"("long")";
constexpr std::string_view kStrings = R"({"type":"array","items":"string"})";

std::string Nullable(std::string_view name, std::string_view type) {
  return fmt::format(R"({{"type":["null",{}],"name":"{}","default":null}})", type, name);
}

// No record may have the name of one of Avro's own types.
std::string RecordName(std::string_view name) {
  constexpr auto kReserved = std::to_array<std::string_view>(
      {"null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum",
       "array", "map", "fixed", "union", "error", "request"});
  if (std::ranges::count(kReserved, name) == 0) return EscapeAvroName(name);
  return fmt::format("_u{:04x}_{}", static_cast<int>(name.front()), name.substr(1));
}

std::string Record(std::string_view name, const Fields& fields, const EncoderOptions& options) {
  std::vector<std::string> parts;
  for (const std::string_view part : Split(options.avro_schema_prefix, '.')) {
    if (!part.empty()) parts.push_back(EscapeAvroName(part));
  }
  return fmt::format(R"({{"type":"record","name":"{}","fields":[{}]{}}})", RecordName(name),
                     Join(fields, ","),
                     parts.empty() ? "" : R"(,"namespace":)" + JsonString(Join(parts, ".")));
}

std::string ColumnsRecord(std::string_view name, const TableVersion& table,
                          const std::vector<size_t>& positions, const EncoderOptions& options) {
  Fields fields;
  for (const size_t position : positions) {
    const Column& column = table.columns[position];
    // A key's schema leaves out the column's definition. The schema's id is among the bytes that
    // choose the partition, so it has to stay the same when int becomes bigint.
    const std::string definition =
        &positions == &table.key
            ? ""
            : R"(,"__crdb__":)" + JsonString(column.name + " " + column.type.name);
    fields.push_back(fmt::format(R"({{"type":{},"name":"{}","default":null{}}})",
                                 AvroValueWriter(column.type).Schema(), EscapeAvroName(column.name),
                                 definition));
  }
  return Record(name, fields, options);
}

std::string RowRecord(const TableVersion& table, const char* suffix,
                      const EncoderOptions& options) {
  return ColumnsRecord(table.path.name + suffix, table, AvroColumns(table, options), options);
}

std::string SourceRecord(const TableVersion& table, const EncoderOptions& options) {
  Fields fields;
  for (const auto& text : SourceTexts(table, options, {})) {
    fields.push_back(Nullable(text.first, kString));
  }
  fields.insert(fields.end(),
                {Nullable("primary_keys", kStrings), Nullable("mvcc_timestamp", kString),
                 Nullable("ts_hlc", kString), Nullable("ts_ns", kLong)});
  return Record(table.path.name + "_source", fields, options);
}

}  // namespace

std::vector<size_t> AvroColumns(const TableVersion& table, const EncoderOptions& options) {
  std::vector<size_t> positions;
  for (size_t position = 0; position < table.columns.size(); ++position) {
    if (IsInValue(table.columns[position], options)) positions.push_back(position);
  }
  return positions;
}

std::string AvroKeySchema(const TableVersion& table, const EncoderOptions& options) {
  return ColumnsRecord(options.avro_schema_prefix + table.topic, table, table.key, options);
}

std::string AvroValueSchema(const TableVersion& table, const TableVersion& before,
                            const EncoderOptions& options, bool names_unavailable) {
  const std::string name = options.avro_schema_prefix + table.topic;
  const bool is_enriched = options.envelope == Envelope::kEnriched;
  const bool is_bare = options.envelope == Envelope::kBare;
  Fields fields;
  const auto add = [&](bool is_enabled, std::string_view field, std::string_view type) {
    if (is_enabled) fields.push_back(Nullable(field, type));
  };
  add(HasBefore(table, options), "before", RowRecord(before, "_before", options));
  add(!is_bare, "after", RowRecord(table, "", options));
  add(options.updated && !is_enriched, "updated", kString);
  add(options.mvcc_timestamp && !is_enriched, "mvcc_timestamp", kString);
  add(options.has_resolved, "resolved", kString);
  add(is_bare, "record", RowRecord(table, "", options));
  add(options.enriched_source, "source", SourceRecord(table, options));
  add(is_enriched, "ts_ns", kLong);
  add(is_enriched, "op", kString);
  add(options.shard_in_value, "shard", kLong);
  add(HasSeq(table, options), "seq", kLong);
  add(options.key_in_value, "key", ColumnsRecord(name + "_key", table, table.key, options));
  add(is_bare, "deleted", R"("boolean")");
  add(names_unavailable, "unavailable", kStrings);
  return Record(name + "_envelope", fields, options);
}

std::string AvroNoticeSchema(const TableVersion& table, const EncoderOptions& options,
                             bool has_bounds) {
  const std::string name = options.avro_schema_prefix + table.topic;
  Fields place{Nullable("table", kString), Nullable("partition", kString)};
  if (options.is_sharded) place.push_back(Nullable("shard", kLong));
  if (has_bounds) place.push_back(Nullable("bounds", kString));
  Fields fields{Nullable("truncate", Record(name + "_truncate", place, options)),
                Nullable("drop", Record(name + "_drop", place, options)),
                Nullable("updated", kString)};
  if (options.has_each_change) fields.push_back(Nullable("seq", kLong));
  return Record(name + "_envelope", fields, options);
}

std::string AvroResolvedSchema(std::string_view topic, const EncoderOptions& options) {
  return Record(std::string(topic) + "_envelope", {Nullable("resolved", kString)}, options);
}

}  // namespace tidemark
