#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tidemark::columnar {

// The types that both Parquet and Iceberg have.
enum class Kind : uint8_t {
  kBoolean,
  kInt,
  kLong,
  kFloat,
  kDouble,
  kDecimal,
  kDate,
  kTime,
  kTimestamp,
  kTimestampTz,
  kString,
  kUuid,
  kBinary,
  kList,
  kStruct,
};

// A column of a Parquet file or of an Iceberg table, or a part of such a column.
struct Field {
  std::string name;
  Kind kind = Kind::kString;
  int32_t id = 0;  // Zero outside Iceberg.
  int precision = 0;
  int scale = 0;
  std::vector<Field> children;  // A list's element, or a struct's fields.
  bool is_required = false;
  std::string extras;  // What else Iceberg says of the field, such as its doc, as a JSON object.

  bool is_nested() const { return kind >= Kind::kList; }
  bool operator==(const Field&) const = default;
};

using Fields = std::vector<Field>;

}  // namespace tidemark::columnar
