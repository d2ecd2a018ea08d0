#include "sql/value/type.h"

#include <fmt/core.h>

#include <array>

#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

struct ScalarInfo {
  std::string_view short_name;
  std::string_view name;
  uint32_t oid;
  uint32_t array_oid;
  int16_t binary_size;
  TypeKind kind = TypeKind::kText;
};

// In the order of Scalar.
constexpr auto kScalars = std::to_array<ScalarInfo>({
    {"unknown", "unknown", 705, 705, -1},
    {"bool", "boolean", 16, 1000, 1, TypeKind::kBool},
    {"int2", "smallint", 21, 1005, 2, TypeKind::kInteger},
    {"int4", "integer", 23, 1007, 4, TypeKind::kInteger},
    {"int8", "bigint", 20, 1016, 8, TypeKind::kInteger},
    {"numeric", "numeric", 1700, 1231, -1, TypeKind::kNumeric},
    {"float4", "real", 700, 1021, 4, TypeKind::kFloat},
    {"float8", "double precision", 701, 1022, 8, TypeKind::kFloat},
    {"bpchar", "character", 1042, 1014, -1},
    {"varchar", "varchar", 1043, 1015, -1},
    {"text", "text", 25, 1009, -1},
    {"bytea", "bytea", 17, 1001, -1, TypeKind::kBytes},
    {"uuid", "uuid", 2950, 2951, 16},
    {"date", "date", 1082, 1182, 4, TypeKind::kDate},
    {"timestamp", "timestamp", 1114, 1115, 8, TypeKind::kTimestamp},
    {"timestamptz", "timestamptz", 1184, 1185, 8, TypeKind::kTimestampTz},
    {"time", "time", 1083, 1183, 8, TypeKind::kTime},
    {"interval", "interval", 1186, 1187, 16, TypeKind::kInterval},
    {"jsonb", "jsonb", 3802, 3807, -1, TypeKind::kJsonb},
});

// CockroachDB's spellings.
constexpr auto kAliases = std::to_array<std::pair<std::string_view, Scalar>>(
    {{"string", Scalar::kText}, {"bytes", Scalar::kBytea}, {"json", Scalar::kJsonb}});

const ScalarInfo& InfoOf(Scalar scalar) { return kScalars[static_cast<size_t>(scalar)]; }

Result<Scalar> FindScalar(std::string_view name) {
  std::vector<std::string_view> names;
  for (size_t index = 1; index < kScalars.size(); ++index) {
    if (kScalars[index].short_name == name) return static_cast<Scalar>(index);
    names.push_back(kScalars[index].name);
  }
  for (const auto& [alias, scalar] : kAliases) {
    if (alias == name) return scalar;
  }
  return SqlError(sqlstate::kUnknownObject,
                  fmt::format("the store has no type \"{}\"", Abbreviate(name, 60)),
                  "use one of " + Join({names.begin(), names.end()}, ", "));
}

std::optional<int32_t> EncodeModifier(DataType type, std::span<const int> given) {
  constexpr int kLengthMax = 10 * 1024 * 1024;
  if (type.Is(Scalar::kNumeric) && given.size() <= 2) {
    const int scale = given.size() == 2 ? given[1] : 0;
    if (given[0] < 1 || given[0] > 1000 || scale < 0 || scale > given[0]) return std::nullopt;
    return (given[0] << 16 | scale) + 4;
  }
  if (given.size() != 1) return std::nullopt;
  if (type.IsBetween(Scalar::kChar, Scalar::kVarchar) && given[0] > 0 && given[0] <= kLengthMax) {
    return given[0] + 4;
  }
  if (type.IsBetween(Scalar::kTimestamp, Scalar::kTime) && given[0] >= 0 && given[0] <= 6) {
    return given[0];
  }
  return std::nullopt;
}

}  // namespace

uint32_t DataType::oid() const { return array ? InfoOf(scalar).array_oid : InfoOf(scalar).oid; }

int16_t DataType::binary_size() const { return array ? int16_t{-1} : InfoOf(scalar).binary_size; }

std::string_view DataType::short_name() const { return InfoOf(scalar).short_name; }

std::string DataType::ToString() const {
  std::string text(InfoOf(scalar).name);
  if (modifier >= 0 && scalar == Scalar::kNumeric) {
    text += fmt::format("({},{})", precision(), scale());
  } else if (modifier >= 0) {
    text += fmt::format("({})", element().is_string() ? length() : modifier);
  }
  return array ? text + "[]" : text;
}

Type DataType::ToRowType() const {
  Type type{.kind = InfoOf(scalar).kind, .modifier = modifier};
  if (array) type = {.kind = TypeKind::kArray, .members = {element().ToRowType()}};
  type.name = type.built_in_name = ToString();
  type.built_in_oid = oid();
  return type;
}

std::optional<DataType> DataType::FromOid(uint32_t oid) {
  constexpr uint32_t kNameOid = 19;
  constexpr uint32_t kJsonOid = 114;
  if (oid == 0) return DataType{};
  if (oid == kNameOid) return DataType{Scalar::kText};
  if (oid == kJsonOid) return DataType{Scalar::kJsonb};
  for (size_t index = 0; index < kScalars.size(); ++index) {
    if (kScalars[index].oid == oid) return DataType{static_cast<Scalar>(index)};
    if (kScalars[index].array_oid == oid) return DataType{static_cast<Scalar>(index), true};
  }
  return std::nullopt;
}

Result<DataType> DataType::FromName(std::string_view name, std::span<const int> modifiers) {
  DataType type;
  TM_ASSIGN(type.scalar, FindScalar(name));
  if (modifiers.empty()) return type;
  const auto modifier = EncodeModifier(type, modifiers);
  if (!modifier) {
    return SqlError(sqlstate::kBadParameterValue,
                    fmt::format("the type {} cannot have this modifier", type.ToString()),
                    "the forms are numeric(1 to 1000, 0 to that), varchar(n), character(n), and "
                    "time, timestamp or timestamptz(0 to 6)");
  }
  type.modifier = *modifier;
  return type;
}

}  // namespace tidemark::sql
