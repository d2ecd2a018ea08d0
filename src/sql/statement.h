#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "sql/options.h"

namespace tidemark {

// `table`, `schema.table` or `database.schema.table`, unquoted.
struct TableName {
  std::vector<std::string> parts;

  // As SQL, with quotes only where case or characters need them.
  std::string ToString() const;
  bool operator==(const TableName&) const = default;
};

struct CreateChangefeed {
  std::vector<TableName> targets;
  std::optional<std::string> sink_uri;  // May hold secrets.
  std::vector<OptionSetting> options;   // Each has passed CheckOption.

  // A statement that parses to this one, secrets included.
  std::string ToString() const;
};

// An error points at the place in `sql`.
Result<CreateChangefeed> ParseCreateChangefeed(std::string_view sql);
// Reads names with commas between them.
Result<std::vector<TableName>> ParseTableNames(std::string_view sql);

}  // namespace tidemark
