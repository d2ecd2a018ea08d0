#pragma once

#include <string>
#include <vector>

#include "row/table.h"

namespace tidemark {

// Stands in a pattern for any characters. No name can hold it.
inline constexpr char kWildcard = '\0';

// `table`, `schema.table` or `database.schema.table`, unquoted.
struct TableName {
  std::vector<std::string> parts;

  bool is_pattern() const;
  // A name with no schema is taken to be in `schema`.
  bool Matches(const TablePath& table, std::string_view schema = "public") const;
  // As SQL. Unless `always_quotes`, it has quotes only where case or characters need them.
  std::string ToString(bool always_quotes = false) const;
  bool operator==(const TableName&) const = default;
};

struct Target {
  TableName name;
  std::string family;  // Empty for whole rows.

  std::string ToString(bool always_quotes = false) const;
  bool operator==(const Target&) const = default;
};

// What a feed watches. A schema or a database is a pattern.
struct Targets {
  std::vector<Target> items;
  // These two narrow the patterns.
  std::vector<TableName> included;
  std::vector<TableName> excluded;

  bool has_pattern() const;
  bool MatchesPattern(const TablePath& table) const;
  // INCLUDE TABLES and EXCLUDE TABLES, each after a space, or nothing.
  // The same for any order of its items.
  std::string ToSortedString() const;
  std::string FiltersToString(bool always_quotes = false) const;
  bool operator==(const Targets&) const = default;
};

}  // namespace tidemark
