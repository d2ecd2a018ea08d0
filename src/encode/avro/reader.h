#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace tidemark {

// Removes one Avro integer from the start of `bytes`. Returns nothing if the integer is cut short.
std::optional<int64_t> TakeAvroLong(std::string_view& bytes);

// A parsed Avro schema, for reading values back as JSON. It covers only the parts of Avro that
// feeds write, and that a table's manifests have. Its errors have a cause and no remedy.
struct AvroSchema {
  enum class Kind : uint8_t {
    kNull,
    kBoolean,
    kLong,
    kFloat,
    kDouble,
    kBytes,
    kString,
    kArray,
    kUnion,
    kRecord
  };

  static Result<AvroSchema> Parse(std::string_view text);

  // Removes one value from the start of `bytes`, and appends it to `out` as JSON. A union is
  // written as its branch alone, and doubles and bytes are written as strings.
  Status TakeAsJson(std::string_view& bytes, Bytes& out) const;

  Kind kind = Kind::kNull;
  std::string label;  // For a record's field, the field's name as JSON and a colon.
  std::vector<AvroSchema> parts;
};

}  // namespace tidemark
