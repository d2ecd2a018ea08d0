#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "row/table.h"

namespace tidemark {

// In a pattern, this byte stands for any run of characters. No real name can hold it.
inline constexpr char kWildcard = '\0';

inline bool HasWildcard(std::string_view part) {
  return part.find(kWildcard) != std::string_view::npos;
}

bool MatchesPart(std::string_view pattern, std::string_view name);

// `name` as SQL. Unless `always_quotes` is set, the name is quoted only if its case or its
// characters require that.
std::string SpellName(std::string_view name, bool always_quotes);

// A name as the user wrote it: `table`, `schema.table` or `database.schema.table`, unquoted.
struct TableName {
  std::vector<std::string> parts;

  bool is_pattern() const;
  // A name with no schema is taken to be in `schema`.
  bool Matches(const TablePath& table, std::string_view schema = "public") const;
  // As SQL, with each part quoted as by SpellName.
  std::string ToString(bool always_quotes = false) const;
  bool operator==(const TableName&) const = default;
};

}  // namespace tidemark
