#pragma once

#include <cstdint>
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
  kTimestamp,
  kTimestampTz,
  kJson,
  kJsonb,
  kArray,
  kComposite,
};

struct Type {
  TypeKind kind = TypeKind::kText;
  char delimiter = ',';                  // Between the elements of an array.
  std::vector<Type> members;             // An array's element, or a composite's fields.
  std::vector<std::string> field_names;  // One for each member of a composite.
};

}  // namespace tidemark
