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
  // The rest are read as text, except in the Debezium envelope.
  kOid,
  kMoney,
  kPoint,
  kHstore,
};

struct DecimalLimits {
  int precision = 0;
  int scale = 0;  // May be negative, or above the precision.
};

// An extension's type whose text form Debezium takes apart or names. Its kind is kText.
enum class Extension : uint8_t {
  kNone,
  kLtree,
  kVector,
  kHalfVector,
  kSparseVector,
  kGeometry,
  kGeography
};

// A column's type, with all that an encoder or a sink needs to read the column's text.
struct Type {
  TypeKind kind = TypeKind::kText;
  char delimiter = ',';                  // Between the elements of an array.
  std::vector<Type> members;             // An array's element, or a composite's fields.
  std::vector<std::string> field_names;  // One for each member of a composite.
  int32_t modifier = -1;                 // A length or a precision, as PostgreSQL encodes it.
  std::string name = "text";             // As SQL, with its modifier.
  // The name of a type that every PostgreSQL has, and that can hold this type's values.
  std::string built_in_name = "text";
  // The type's oid, or for a domain the base type's. Zero if that type is user-defined.
  uint32_t built_in_oid = 0;
  bool is_enum = false;
  Extension extension = Extension::kNone;

  bool operator==(const Type&) const = default;

  // The precision and the scale, if this is a numeric that declares them.
  std::optional<DecimalLimits> decimal_limits() const {
    if (kind != TypeKind::kNumeric || modifier < 4) return std::nullopt;
    return {{(modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400}};
  }
};

}  // namespace tidemark
