#pragma once

#include <string>
#include <vector>

#include "sql/table_name.h"

namespace tidemark {

struct Target {
  TableName name;
  std::string family;                // Empty for whole rows.
  std::vector<std::string> columns;  // Empty for all.
  std::string condition;             // What its WHERE has in parentheses. Empty for all rows.

  bool has_rules() const { return !columns.empty() || !condition.empty(); }
  // "(id, name)", or nothing.
  std::string ColumnsToString(bool always_quotes = false) const;
  // The column list and the WHERE, each after a space, or nothing.
  std::string RulesToString(bool always_quotes = false) const;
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
  bool has_family() const;
  bool MatchesPattern(const TablePath& table) const;
  // Whether EXCLUDE TABLES has the name, even if no pattern does.
  bool Excludes(const TablePath& table) const;
  // Returns a text that does not depend on the order of the items.
  std::string ToSortedString() const;
  // INCLUDE TABLES and EXCLUDE TABLES, each after a space, or nothing.
  std::string FiltersToString(bool always_quotes = false) const;
  bool operator==(const Targets&) const = default;
};

}  // namespace tidemark
