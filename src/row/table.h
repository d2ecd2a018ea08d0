#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/timestamp.h"
#include "row/type.h"

namespace tidemark {

namespace pg {
class Pool;
}

// How the source compares a column's strings. It is read only for a query or a filter.
struct Collation {
  enum class Order : uint8_t {
    kBytewise,
    kLinguistic,        // Only equal bytes are equal, but the order is a language's.
    kNondeterministic,  // Strings with different bytes may be equal too.
  };
  enum class Casing : uint8_t { kUnicode, kAscii, kLinguistic };

  Order order = Order::kBytewise;
  Casing casing = Casing::kUnicode;
};

// What some consumers have to know of a column, beyond its type.
struct ColumnTraits {
  // The order is part of the stored format.
  enum class Default : uint8_t { kNone, kLiteral, kCall, kOther };

  // These are for a schema in Debezium's envelopes.
  bool is_required = false;
  Default default_kind = Default::kNone;
  std::string default_text;  // The text form of a literal.
  std::string labels;        // An enum's labels, with commas between them.

  // These are for an exact copy.
  bool is_generated = false;
  bool has_fill = false;  // The rows that are older than the column have the value `fill`.
  std::string fill;

  bool operator==(const ColumnTraits&) const = default;
};

struct Column {
  std::string name;
  uint32_t type_oid = 0;
  int32_t type_modifier = -1;
  Type type;
  uint32_t id = 0;          // Stays the same across a rename. Zero if the source cannot tell.
  bool is_hidden = false;   // A key column that the message's value leaves out.
  bool is_encoded = false;  // The column's cells are JSON already.
  std::optional<Collation> collation;
  bool is_read = true;  // False if nothing that the feed sends depends on its values.
  ColumnTraits traits;
};

struct TablePath {
  std::string database;
  std::string schema;
  std::string name;

  auto operator<=>(const TablePath&) const = default;
};

struct RulePlan;

// A table's columns and key over a stretch of time. A version never changes, and the source keeps
// it at one address for as long as the source exists. So rows point to their version, and plans are
// cached by its address.
struct TableVersion {
  uint32_t table_id = 0;
  uint32_t version = 1;
  std::string topic;  // The same in every version of a table, until a copy is renamed.
  std::vector<Column> columns;
  std::vector<size_t> key;  // Positions in `columns`, in key order. Empty if the table has none.
  TablePath path;           // The table's name when it joined the feed, or a copy's name.
  // Set if this version has only one column family's columns. The topic ends with the family's
  // name.
  std::string family;
  Collation default_collation;  // For strings that come from no column.
  // What may leave of the rows. Null if they leave as they are. See rules/plan.h.
  std::shared_ptr<const RulePlan> plan;
  bool needs_old_rows = false;       // The plan's filter reads old rows.
  bool is_key_deferrable = false;    // Two rows may have the same key within a transaction.
  bool marks_transactions = false;   // This is no real table. See row/transaction_marks.h.
  std::vector<Column> null_columns;  // Columns that no row has. The plan adds them as nulls.

  std::optional<size_t> FindColumn(std::string_view name) const {
    for (size_t position = 0; position < columns.size(); ++position) {
      if (columns[position].name == name) return position;
    }
    return std::nullopt;
  }
  // No column is found by the id zero.
  std::optional<size_t> FindId(uint32_t id) const {
    for (size_t position = 0; position < columns.size() && id != 0; ++position) {
      if (columns[position].id == id) return position;
    }
    return std::nullopt;
  }
  const Column* ColumnWithId(uint32_t id) const {
    const std::optional<size_t> position = FindId(id);
    return position ? &columns[*position] : nullptr;
  }
};

inline constexpr std::string_view kStoreInstance = "the embedded store";

// A feed's tables, and the database that has them.
struct SourceSchema {
  std::string instance;  // Tells the running database from any other, even from a copy of it.
  std::string version;
  std::vector<TableVersion> tables;
  std::set<uint32_t> needs_no_scan;  // The ids of the tables that need no scan.
  // The ids of the tables whose changes are skipped until their scan.
  std::set<uint32_t> skipped_until_scan;
  // A time that the feed resolves only after the scans that it owes. Zero if that is true of every
  // time after the feed's frontier.
  Timestamp scanned_by;
  std::vector<TablePath> excluded;  // The tables that EXCLUDE TABLES holds back, for a new feed.
  std::vector<std::string> partition_topics;  // The topics of partitions that have their own.
  std::string transaction_topic;              // Empty if the feed has none.
  std::string money_sample;  // How the database prints 1.25 as money, if it has that type.
  // Whether the feed would watch a table of this name, if one were created.
  std::function<bool(const TablePath&)> would_watch;
  std::shared_ptr<pg::Pool> catalog;  // Reads the definitions, if the database is PostgreSQL.
  bool has_rules = false;             // Some rows or columns may be held back or hashed.
};

}  // namespace tidemark
