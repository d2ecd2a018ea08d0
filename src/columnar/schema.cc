#include "columnar/schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace tidemark::columnar {
namespace {

using Json = nlohmann::json;

constexpr int kPrecisionMax = 38;
constexpr int kNestingMax = 64;
// In the order of Kind.
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"boolean", "int", "long", "float", "double", "decimal", "date", "time", "timestamp",
     "timestamptz", "string", "uuid", "binary"});

Kind ScalarKindOf(const Type& type) {
  constexpr uint32_t kInt2 = 21;
  constexpr uint32_t kInt4 = 23;
  constexpr uint32_t kFloat4 = 700;
  constexpr uint32_t kUuid = 2950;
  switch (type.kind) {
    case TypeKind::kBool:
      return Kind::kBoolean;
    case TypeKind::kInteger:
      return type.built_in_oid == kInt2 || type.built_in_oid == kInt4 ? Kind::kInt : Kind::kLong;
    case TypeKind::kOid:
      return Kind::kLong;
    case TypeKind::kFloat:
      return type.built_in_oid == kFloat4 ? Kind::kFloat : Kind::kDouble;
    case TypeKind::kBytes:
      return Kind::kBinary;
    case TypeKind::kDate:
      return Kind::kDate;
    case TypeKind::kTime:
      return Kind::kTime;
    case TypeKind::kTimestamp:
      return Kind::kTimestamp;
    case TypeKind::kTimestampTz:
      return Kind::kTimestampTz;
    default:
      return type.built_in_oid == kUuid ? Kind::kUuid : Kind::kString;
  }
}

Field FieldOfType(std::string name, const Type& type) {
  Field field{std::move(name), ScalarKindOf(type)};
  if (const auto limits = type.decimal_limits()) {
    // PostgreSQL's scale may be negative, or above the precision.
    const int scale = std::max(limits->scale, 0);
    const int precision = std::max(limits->precision + scale - limits->scale, scale);
    if (precision <= kPrecisionMax) field = {field.name, Kind::kDecimal, 0, precision, scale};
  } else if (type.kind == TypeKind::kArray) {
    field.kind = Kind::kList;
    field.children.push_back(FieldOfType("element", type.members.front()));
  } else if (type.kind == TypeKind::kComposite && !type.members.empty()) {
    field.kind = Kind::kStruct;
    for (size_t place = 0; place < type.members.size(); ++place)
      field.children.push_back(FieldOfType(type.field_names[place], type.members[place]));
  }
  return field;
}

Json TypeAsJson(const Field& field) {
  if (field.kind == Kind::kStruct) return {{"type", "struct"}, {"fields", field.children}};
  if (field.kind == Kind::kDecimal)
    return fmt::format("decimal({}, {})", field.precision, field.scale);
  if (field.kind != Kind::kList) return kTypeNames.at(static_cast<size_t>(field.kind));
  const Field& element = field.children.front();
  return {{"type", "list"},
          {"element-id", element.id},
          {"element", TypeAsJson(element)},
          {"element-required", element.is_required}};
}

// Reads "decimal(10, 2)" or "decimal(10,2)".
bool ReadDecimalType(std::string_view name, Field& field) {
  if (!ConsumePrefix(name, "decimal(") || !name.ends_with(')')) return false;
  const std::vector<std::string_view> limits = Split(name.substr(0, name.size() - 1), ',');
  if (limits.size() != 2) return false;
  field.kind = Kind::kDecimal;
  field.precision = ParseNumber<int>(Trim(limits[0])).value_or(0);
  field.scale = ParseNumber<int>(Trim(limits[1])).value_or(-1);
  return field.precision > 0 && field.precision <= kPrecisionMax && field.scale >= 0 &&
         field.scale <= field.precision;
}

Field ReadField(const Json& json, int depth);

void ReadType(const Json& type, int depth, Field& field) {
  const std::string name = type.is_object() ? type.at("type") : type;
  const auto* known = std::ranges::find(kTypeNames, name);
  if (depth < kNestingMax && name == "struct" && !type.at("fields").empty()) {
    field.kind = Kind::kStruct;
    for (const Json& child : type.at("fields"))
      field.children.push_back(ReadField(child, depth + 1));
  } else if (depth < kNestingMax && name == "list") {
    field.kind = Kind::kList;
    field.children.push_back({.name = "element",
                              .id = type.at("element-id"),
                              .is_required = type.at("element-required")});
    ReadType(type.at("element"), depth + 1, field.children.back());
  } else if (known != kTypeNames.end() && name != "decimal") {
    field.kind = static_cast<Kind>(known - kTypeNames.begin());
  } else if (!ReadDecimalType(name, field)) {
    throw std::runtime_error(fmt::format("the column {} has the type {}, which a feed cannot write",
                                         Abbreviate(field.name, 100), Abbreviate(name, 40)));
  }
}

Field ReadField(const Json& json, int depth) {
  Field field{.name = json.at("name"), .id = json.at("id"), .is_required = json.at("required")};
  Json extras;
  for (const char* name : {"doc", "initial-default", "write-default"}) {
    if (json.contains(name) && !json.at(name).is_null()) extras[name] = json.at(name);
  }
  if (!extras.is_null()) field.extras = extras.dump();
  ReadType(json.at("type"), depth, field);
  return field;
}

}  // namespace

Field FieldOf(const Column& column) {
  return FieldOfType(column.name, column.is_encoded ? Type() : column.type);
}

bool HasSameType(const Field& left, const Field& right) {
  return left.kind == right.kind && left.precision == right.precision &&
         left.scale == right.scale &&
         std::ranges::equal(left.children, right.children,
                            [](const Field& one, const Field& other) {
                              return one.name == other.name && HasSameType(one, other);
                            });
}

bool IsAsWide(const Field& wide, const Field& narrow) {
  if (wide.kind == Kind::kDecimal && narrow.kind == Kind::kDecimal)
    return wide.scale == narrow.scale && wide.precision >= narrow.precision;
  return HasSameType(wide, narrow) || (wide.kind == Kind::kLong && narrow.kind == Kind::kInt) ||
         (wide.kind == Kind::kDouble && narrow.kind == Kind::kFloat);
}

void to_json(Json& json, const Field& field) {
  json = {{"id", field.id},
          {"name", field.name},
          {"required", field.is_required},
          {"type", TypeAsJson(field)}};
  if (!field.extras.empty()) json.update(Json::parse(field.extras));
}

void from_json(const Json& json, Field& field) { field = ReadField(json, 0); }

}  // namespace tidemark::columnar
