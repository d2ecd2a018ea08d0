#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/timestamp.h"
#include "pg/connection.h"
#include "pg/planner_path.h"
#include "row/row.h"
#include "sql/condition_writer.h"

namespace tidemark::pg {

// A row as its table has it now.
struct KeyedRow {
  // Empty if no row has the key. A column that is gone, or has another type, is unavailable.
  // One that the table's plan does not read is null.
  std::span<const Cell> cells;
  uint32_t xmin = 0;  // The transaction, or the savepoint, that wrote this version.
  Oid leaf = 0;
};

// Reads rows by their keys, as JoinKey makes them, whatever the table and its columns are called by
// now. Each call needs an open transaction. For one thread. The connection must outlive the reader.
class KeyReader {
 public:
  using Take = std::function<bool(const KeyedRow& row)>;

  explicit KeyReader(Connection& connection) : connection_(connection) {}

  // Gives `take` each key's row in turn, until that returns false. Returns false, with the
  // transaction perhaps failed, if DDL has got in the way; another call may then succeed.
  Result<bool> Read(const TableVersion& table, std::span<const std::string> keys, const Take& take);

  // A key that no row has that meets the condition.
  struct Unmatched {
    size_t index = 0;  // In the keys that were given.
    std::string key;   // As this server writes it.
  };
  // Returns nothing if DDL has got in the way.
  Result<std::optional<std::vector<Unmatched>>> FindUnmatched(const TableVersion& table,
                                                              const std::vector<std::string>& keys,
                                                              sql::BoundCondition condition);

 private:
  // One of a table version's columns, as the live catalog has it.
  struct LiveColumn {
    std::string name;  // Quoted. Empty for a column that is gone.
    uint32_t id = 0;
    Oid base_type = 0;
    std::string base_type_name;
    std::string operator_schema;  // That of the = which the key's index uses.
  };

  struct Lookup {
    std::string relation;
    std::vector<LiveColumn> columns;
  };

  // Returns null if the table, or a column of its key, is gone.
  Result<const Lookup*> LookupFor(const TableVersion& table);
  static std::string MatchKey(const TableVersion& table, const Lookup& lookup,
                              std::string_view prefix);
  static bool IsCurrent(const TableVersion& table, const Lookup& lookup, const Rows& result);

  Connection& connection_;
  PlannerPath path_;
  Instant path_due_;
  std::map<const TableVersion*, Lookup> lookups_;
  std::vector<Cell> cells_;
};

}  // namespace tidemark::pg
