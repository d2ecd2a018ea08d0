#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace tidemark {

// Removes one of Avro's integers from the start of `bytes`. Nothing if that is cut short.
std::optional<int64_t> TakeAvroLong(std::string_view& bytes);

// As much of Avro as feeds write. Errors have only a cause.
struct AvroSchema {
  enum class Kind : uint8_t {
    kNull,
    kBoolean,
    kLong,
    kDouble,
    kBytes,
    kString,
    kArray,
    kUnion,
    kRecord
  };

  static Result<AvroSchema> Parse(std::string_view text);

  // Removes one value from the start of `bytes`. In the JSON a union is its branch alone, and
  // doubles and bytes are strings.
  Status TakeAsJson(std::string_view& bytes, Bytes& out) const;

  Kind kind = Kind::kNull;
  std::string label;  // Of a record's field: its name as JSON, and a colon.
  std::vector<AvroSchema> parts;
};

}  // namespace tidemark
