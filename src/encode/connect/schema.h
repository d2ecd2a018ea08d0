#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tidemark {

// A schema of Kafka Connect, from which each converter makes its own.
struct ConnectSchema {
  enum class Kind : uint8_t {
    kBoolean,
    kInt16,
    kInt32,
    kInt64,
    kFloat,
    kDouble,
    kString,
    kBytes,
    kArray,
    kMap,
    kStruct,
  };

  Kind kind = Kind::kString;
  std::string name;
  int version = 0;
  std::vector<ConnectSchema> members;  // An array's element, a map's key and value, or fields.
  std::string doc;
  std::vector<std::pair<std::string, std::string>> parameters;
  bool is_optional = false;
  std::string default_json;  // As the JSON converter writes it. Empty if there is no default.
  std::string field;         // Its name in a struct.

  ConnectSchema Optional(bool optional = true) && {
    is_optional = optional;
    return std::move(*this);
  }
  ConnectSchema As(std::string_view field_name) && {
    field = field_name;
    return std::move(*this);
  }

  // The schema byte for byte as each converter writes it, since a key's bytes choose its partition.
  std::string ToJson() const;
  std::string ToAvro() const;
};

// Replaces what Avro forbids in a name, as Debezium's adjustment mode avro does.
std::string AdjustForAvro(std::string_view name);

}  // namespace tidemark
