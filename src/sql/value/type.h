#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "row/type.h"

namespace tidemark::sql {

// The scalar types. The number types, and the date types, are listed in the order in which they
// widen.
enum class Scalar : uint8_t {
  kUnknown,  // A literal or a parameter whose context has not given it a type yet.
  kBool,
  kInt2,
  kInt4,
  kInt8,
  kNumeric,
  kFloat4,
  kFloat8,
  kChar,
  kVarchar,
  kText,
  kBytea,
  kUuid,
  kDate,
  kTimestamp,
  kTimestampTz,
  kTime,
  kInterval,
  kJsonb,
};

// The type of a SQL value in the store: a scalar or an array of scalars, with its modifier.
struct DataType {
  Scalar scalar = Scalar::kUnknown;
  bool array = false;     // Arrays have only one dimension.
  int32_t modifier = -1;  // A length or a precision, as PostgreSQL encodes it.

  bool operator==(const DataType&) const = default;

  bool Is(Scalar wanted) const { return !array && scalar == wanted; }
  bool IsBetween(Scalar first, Scalar last) const {
    return !array && scalar >= first && scalar <= last;
  }
  bool is_unknown() const { return scalar == Scalar::kUnknown; }
  bool is_integer() const { return IsBetween(Scalar::kInt2, Scalar::kInt8); }
  bool is_number() const { return IsBetween(Scalar::kInt2, Scalar::kFloat8); }
  bool is_string() const { return IsBetween(Scalar::kChar, Scalar::kText); }

  DataType element() const { return {scalar, false, modifier}; }
  DataType unmodified() const { return {scalar, array}; }

  // These decode the modifier into the length, precision or scale that the user wrote.
  size_t length() const { return modifier - 4; }
  int precision() const { return (modifier - 4) >> 16; }
  int scale() const { return (modifier - 4) & 0xFFFF; }

  uint32_t oid() const;
  // The size of the type's binary form, or -1 if the size varies.
  int16_t binary_size() const;
  // As in a definition: "numeric(8,2)[]".
  std::string ToString() const;
  // PostgreSQL's inner name, "int4", which also names a cast's column.
  std::string_view short_name() const;
  // The Type that tells a feed how to read this type's text form.
  Type ToRowType() const;

  // The oid zero gives the unknown type. An oid that the store lacks gives nothing.
  static std::optional<DataType> FromOid(uint32_t oid);
  static Result<DataType> FromName(std::string_view name, std::span<const int> modifiers);
};

}  // namespace tidemark::sql
