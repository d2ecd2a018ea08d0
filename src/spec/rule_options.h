#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sql/table_name.h"

namespace tidemark {

// The order is that of the words in the option table.
enum class FilterMode : uint8_t { kView, kEvents };

// One entry of exclude_columns or hash_columns. Each part may have wildcards.
struct ColumnName {
  TableName table;  // A name without a schema matches in every schema.
  std::string column;

  std::string ToString() const { return table.ToString() + "." + TableName{{column}}.ToString(); }
  bool operator==(const ColumnName&) const = default;
};

// What a feed's options say about the columns and rows that may leave. Its targets say the rest.
struct RuleOptions {
  std::vector<ColumnName> excluded;
  std::vector<ColumnName> hashed;
  std::string hash_key;  // A secret.
  FilterMode filter = FilterMode::kView;
  std::string query;  // What follows AS.

  bool operator==(const RuleOptions&) const = default;
};

// What a feed's aggregators need in order to apply its rules.
struct ProjectionOptions {
  std::string hash_key;
  bool diff = false;
  bool shows_old_rows = false;
  bool shows_old_keys = false;  // An update that changes a key keeps its old row in any case.
};

}  // namespace tidemark
