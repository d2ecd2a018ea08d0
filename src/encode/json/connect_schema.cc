#include "encode/json/connect_schema.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/json_string.h"
#include "base/text.h"
#include "encode/enriched.h"
#include "encode/formats.h"

namespace tidemark {
namespace {

// The members of a schema object by name, each value as JSON text.
using Schema = std::map<std::string, std::string>;

std::string ToJson(const Schema& object) {
  std::vector<std::string> members;
  members.reserve(object.size());
  for (const auto& [name, value] : object) members.push_back(JsonString(name) + ": " + value);
  return "{" + Join(members, ", ") + "}";
}

Schema Of(std::string_view type, std::string_view name = "") {
  Schema schema{{"optional", "false"}, {"type", JsonString(type)}};
  if (!name.empty()) schema["name"] = JsonString(name);
  return schema;
}

Schema Optional(Schema schema) {
  schema["optional"] = "true";
  return schema;
}

std::string Field(std::string_view name, Schema schema) {
  schema["field"] = JsonString(name);
  return ToJson(schema);
}

Schema Struct(std::string_view name, const std::vector<std::string>& fields) {
  Schema schema = Of("struct", name);
  schema["fields"] = "[" + Join(fields, ", ") + "]";
  return schema;
}

Schema ArrayOf(const Schema& items) {
  Schema schema = Of("array");
  schema["items"] = ToJson(items);
  return schema;
}

Schema SchemaOf(const Type& type) {
  switch (type.kind) {
    case TypeKind::kBool:
      return Of("boolean");
    case TypeKind::kInteger:
      return Of("int64");
    case TypeKind::kFloat:
      return Of("double");
    case TypeKind::kNumeric: {
      const auto [precision, scale] = type.decimal_limits().value_or(DecimalLimits{});
      Schema schema = Of("double", "decimal");
      schema["parameters"] =
          fmt::format(R"({{"precision": "{}", "scale": "{}"}})", precision, scale);
      return schema;
    }
    case TypeKind::kBytes:
      return Of("string", "bytes");
    case TypeKind::kDate:
      return Of("string", "date");
    case TypeKind::kTime:
    case TypeKind::kTimeTz:
      return Of("string", "time");
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return Of("string", "timestamp");
    case TypeKind::kJson:
    case TypeKind::kJsonb:
    case TypeKind::kComposite:
      return Of("string", "json");
    case TypeKind::kArray:
      return ArrayOf(Optional(SchemaOf(type.members.front())));
    default:
      return Of("string");
  }
}

// Every column outside the key is optional, since the log does not say which of them are NOT NULL.
Schema RowSchema(const TableVersion& table, std::string_view part, const EncoderOptions& options) {
  std::vector<std::string> fields;
  for (size_t position = 0; position < table.columns.size(); ++position) {
    const Column& column = table.columns[position];
    if (!IsInValue(column, options)) continue;
    const Schema schema = SchemaOf(column.type);
    const bool is_key = std::ranges::count(table.key, position) != 0;
    fields.push_back(Field(column.name, is_key ? schema : Optional(schema)));
  }
  return Optional(Struct(fmt::format("{}.{}.value", table.path.name, part), fields));
}

Schema KeySchema(const TableVersion& table) {
  std::vector<std::string> fields;
  fields.reserve(table.key.size());
  for (const size_t position : table.key) {
    fields.push_back(Field(table.columns[position].name, SchemaOf(table.columns[position].type)));
  }
  return Struct(table.path.name + ".key", fields);
}

Schema SourceBlock(const TableVersion& table, const EncoderOptions& options) {
  std::vector<std::string> fields;
  for (const auto& text : SourceTexts(table, options, {})) {
    fields.push_back(Field(text.first, Of("string")));
  }
  fields.push_back(Field("primary_keys", ArrayOf(Of("string"))));
  fields.push_back(Field("mvcc_timestamp", Optional(Of("string"))));
  fields.push_back(Field("ts_hlc", Optional(Of("string"))));
  fields.push_back(Field("ts_ns", Optional(Of("int64"))));
  return Optional(Struct("cockroachdb.source", fields));
}

}  // namespace

std::string ConnectKeySchema(const TableVersion& table) { return ToJson(KeySchema(table)); }

std::string ConnectValueSchema(const TableVersion& table, const TableVersion& before,
                               const EncoderOptions& options) {
  std::vector<std::string> fields;
  if (HasBefore(table, options))
    fields.push_back(Field("before", RowSchema(before, "before", options)));
  fields.push_back(Field("after", RowSchema(table, "after", options)));
  if (options.enriched_source) fields.push_back(Field("source", SourceBlock(table, options)));
  if (options.key_in_value)
    fields.push_back(
        Field("key", table.key.empty() ? Optional(KeySchema(table)) : KeySchema(table)));
  if (HasSeq(table, options)) fields.push_back(Field("seq", Of("int64")));
  if (options.shard_in_value) fields.push_back(Field("shard", Of("int64")));
  if (options.topic_in_value) fields.push_back(Field("topic", Of("string")));
  fields.push_back(Field("ts_ns", Of("int64")));
  fields.push_back(Field("op", Of("string")));
  return ToJson(Struct("cockroachdb.envelope", fields));
}

}  // namespace tidemark
