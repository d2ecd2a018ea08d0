#include "encode/connect/schema.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <array>
#include <set>

#include "base/json_string.h"
#include "base/text.h"

namespace tidemark {
namespace {

using ConnectKind = ConnectSchema::Kind;

// A JSON object whose members stay in their order. It leaves out a member whose value is empty.
class OrderedObject {
 public:
  void Add(std::string_view name, std::string_view json) {
    if (!json.empty()) members_.push_back(fmt::format("{}:{}", JsonString(name), json));
  }
  void AddText(std::string_view name, std::string_view text) {
    if (!text.empty()) Add(name, JsonString(text));
  }
  size_t size() const { return members_.size(); }
  std::string ToJson() const { return "{" + Join(members_, ",") + "}"; }

 private:
  std::vector<std::string> members_;
};

std::string VersionOf(const ConnectSchema& schema) {
  return schema.version == 0 ? "" : std::to_string(schema.version);
}

std::string ParametersOf(const ConnectSchema& schema) {
  OrderedObject object;
  for (const auto& [name, value] : schema.parameters) object.Add(name, JsonString(value));
  return schema.parameters.empty() ? "" : object.ToJson();
}

// Avro writes bytes as a string with one character for each.
std::string AvroDefaultOf(const ConnectSchema& schema) {
  const std::string& json = schema.default_json;
  if (schema.kind != ConnectKind::kBytes || json.empty()) return json;
  std::string bytes;
  absl::Base64Unescape(json.substr(1, json.size() - 2), &bytes);
  std::string text;
  for (const char byte : bytes) AppendCodePoint(static_cast<uint8_t>(byte), text);
  return JsonString(text);
}

class AvroSchemaWriter {
 public:
  // `space` is the namespace of the enclosing record.
  std::string Write(const ConnectSchema& schema, std::string_view space) {
    std::string type = WriteType(schema, space);
    if (!schema.is_optional) return type;
    return schema.default_json.empty() ? R"(["null",)" + type + "]" : "[" + type + R"(,"null"])";
  }

 private:
  std::string WriteType(const ConnectSchema& schema, std::string_view space) {
    constexpr std::array kTypes{"boolean", "int",   "int",   "long",  "float", "double",
                                "string",  "bytes", "array", "array", "record"};
    const char* type = kTypes.at(static_cast<size_t>(schema.kind));
    OrderedObject object;
    object.AddText("type", type);
    if (schema.kind == ConnectKind::kStruct) {
      const size_t dot = schema.name.rfind('.');
      const std::string own = schema.name.substr(0, dot);
      const std::string name = schema.name.substr(dot + 1);
      if (!records_.insert(schema.name).second)
        return JsonString(own == space ? name : schema.name);
      object.AddText("name", name);
      if (own != space) object.AddText("namespace", own);
      object.Add("fields", WriteFields(schema.members, own));
    } else if (schema.kind == ConnectKind::kArray) {
      object.Add("items", Write(schema.members.front(), space));
    } else if (schema.kind == ConnectKind::kMap) {
      object.Add("items", WriteEntry(schema));
    }
    const bool is_decimal = schema.name == "org.apache.kafka.connect.data.Decimal";
    if (is_decimal) {
      object.Add("scale", schema.parameters.front().second);
      object.Add("precision",
                 schema.parameters.size() > 1 ? schema.parameters.back().second : "64");
    }
    object.AddText("connect.doc", schema.doc);
    object.Add("connect.version", VersionOf(schema));
    object.Add("connect.parameters", ParametersOf(schema));
    object.Add("connect.default", AvroDefaultOf(schema));
    object.AddText("connect.name", schema.name);
    if (schema.kind == ConnectKind::kInt16) object.AddText("connect.type", "int16");
    object.AddText("logicalType", is_decimal ? "decimal" : LogicalTypeOf(schema.name));
    return object.size() == 1 ? JsonString(type) : object.ToJson();
  }

  std::string WriteFields(const std::vector<ConnectSchema>& fields, std::string_view space) {
    std::vector<std::string> texts;
    for (const ConnectSchema& field : fields) {
      OrderedObject object;
      object.AddText("name", field.field);
      object.Add("type", Write(field, space));
      const bool is_null = field.is_optional && field.default_json.empty();
      object.Add("default", is_null ? "null" : AvroDefaultOf(field));
      texts.push_back(object.ToJson());
    }
    return "[" + Join(texts, ",") + "]";
  }

  // Avro's own maps have only strings for keys.
  std::string WriteEntry(const ConnectSchema& map) {
    constexpr std::string_view kSpace = "io.confluent.connect.avro";
    OrderedObject object;
    object.AddText("type", "record");
    object.AddText("name", "MapEntry");
    object.AddText("namespace", kSpace);
    object.Add("fields", WriteFields({ConnectSchema(map.members.front()).As("key"),
                                      ConnectSchema(map.members.back()).As("value")},
                                     kSpace));
    return object.ToJson();
  }

  static std::string_view LogicalTypeOf(std::string_view name) {
    if (!ConsumePrefix(name, "org.apache.kafka.connect.data.")) return "";
    return name == "Date" ? "date" : name == "Time" ? "time-millis" : "timestamp-millis";
  }

  std::set<std::string> records_;
};

}  // namespace

std::string ConnectSchema::ToJson() const {
  constexpr std::array kTypes{"boolean", "int16", "int32", "int64", "float", "double",
                              "string",  "bytes", "array", "map",   "struct"};
  std::vector<std::string> parts;
  parts.reserve(members.size());
  for (const ConnectSchema& member : members) parts.push_back(member.ToJson());
  OrderedObject object;
  object.AddText("type", kTypes.at(static_cast<size_t>(kind)));
  if (kind == Kind::kStruct) object.Add("fields", "[" + Join(parts, ",") + "]");
  if (kind == Kind::kArray) object.Add("items", parts.front());
  if (kind == Kind::kMap) {
    object.Add("keys", parts.front());
    object.Add("values", parts.back());
  }
  object.Add("optional", is_optional ? "true" : "false");
  object.AddText("name", name);
  object.Add("version", VersionOf(*this));
  object.AddText("doc", doc);
  object.Add("parameters", ParametersOf(*this));
  object.Add("default", default_json);
  object.AddText("field", field);
  return object.ToJson();
}

std::string ConnectSchema::ToAvro() const { return AvroSchemaWriter().Write(*this, ""); }

std::string AdjustForAvro(std::string_view name) {
  std::string adjusted = !name.empty() && IsDigit(name.front()) ? "_" : "";
  while (!name.empty()) {
    const char first = name.front();
    const size_t units = TakeCodePoint(name) > 0xFFFF ? 2 : 1;
    adjusted.append(units, absl::ascii_isalnum(first) ? first : '_');
  }
  return adjusted;
}

}  // namespace tidemark
