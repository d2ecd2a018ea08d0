#pragma once

#include <string>
#include <vector>

#include "sql/table_name.h"

namespace tidemark {

struct Target {
  TableName name;
  std::string family;  // Empty for whole rows.

  std::string ToString(bool always_quotes = false) const;
  bool operator==(const Target&) const = default;
};

// A table that ALTER CHANGEFEED adds.
struct AddedTable {
  TableName name;
  bool scans = false;
  bool is_stated = false;  // The statement says whether to scan the table.
};

// What a feed watches. A schema or a database is a pattern.
struct Targets {
  std::vector<Target> items;
  // These two narrow the patterns.
  std::vector<TableName> included;
  std::vector<TableName> excluded;

  bool has_pattern() const;
  bool MatchesPattern(const TablePath& table) const;
  // Returns a text that does not depend on the order of the items.
  std::string ToSortedString() const;
  // INCLUDE TABLES and EXCLUDE TABLES, each after a space, or nothing.
  std::string FiltersToString(bool always_quotes = false) const;
  bool operator==(const Targets&) const = default;
};

}  // namespace tidemark
