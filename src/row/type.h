#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tidemark {

// How a value's PostgreSQL text form is to be read. A domain has the kind of its base type.
enum class TypeKind : uint8_t {
  kText,  // Also every type that has no rule of its own.
  kBool,
  kInteger,
  kFloat,
  kNumeric,
  kBytes,
  kDate,
  kTime,
  kTimeTz,
  kTimestamp,
  kTimestampTz,
  kInterval,
  kBits,
  kJson,
  kJsonb,
  kArray,
  kComposite,
  // Text, except in the Debezium envelope.
  kOid,
  kMoney,
  kPoint,
  kHstore,
};

struct DecimalLimits {
  int precision = 0;
  int scale = 0;  // It may be negative, or above the precision.
};

struct Type {
  TypeKind kind = TypeKind::kText;
  char delimiter = ',';                  // Between the elements of an array.
  std::vector<Type> members;             // An array's element, or a composite's fields.
  std::vector<std::string> field_names;  // One for each member of a composite.
  int32_t modifier = -1;                 // A length or a precision, as PostgreSQL encodes it.
  std::string name = "text";             // As SQL, with its modifier.
  std::string built_in_name = "text";    // Of a type in every PostgreSQL that holds its values.
  uint32_t built_in_oid = 0;  // Its own, or a domain's base type's. Zero if users made that.
  bool is_enum = false;

  bool operator==(const Type&) const = default;

  // Of a numeric that has them.
  std::optional<DecimalLimits> decimal_limits() const {
    if (kind != TypeKind::kNumeric || modifier < 4) return std::nullopt;
    return {{(modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400}};
  }
};

}  // namespace tidemark
