#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "row/type.h"

namespace tidemark {

// How the source compares a column's strings, where a query has asked.
struct Collation {
  enum class Order : uint8_t {
    kBytewise,
    kLinguistic,        // Only equal bytes are equal, but the order is a language's.
    kNondeterministic,  // Other bytes may be equal too.
  };
  enum class Casing : uint8_t { kUnicode, kAscii, kLinguistic };

  Order order = Order::kBytewise;
  Casing casing = Casing::kUnicode;
};

struct Column {
  std::string name;
  uint32_t type_oid = 0;
  int32_t type_modifier = -1;
  Type type;
  uint32_t id = 0;          // It outlasts a rename. Zero if the source cannot tell.
  bool is_hidden = false;   // A part of the key that the value leaves out.
  bool is_encoded = false;  // Its cells are JSON already.
  std::optional<Collation> collation;
};

struct TablePath {
  std::string database;
  std::string schema;
  std::string name;

  auto operator<=>(const TablePath&) const = default;
};

// A table's shape over a stretch of time. It never changes, and its source keeps it at one address
// for as long as the source exists, so rows point to it and plans are cached by that address.
struct TableVersion {
  uint32_t table_id = 0;
  uint32_t version = 1;
  std::string topic;  // The same in every version of a table.
  std::vector<Column> columns;
  std::vector<size_t> key;      // Positions in `columns`, in key order.
  TablePath path;               // As the table joined the feed.
  std::string family;           // If it has only that one's columns. The topic ends with it.
  Collation default_collation;  // Of strings that no column gives.

  std::optional<size_t> FindColumn(std::string_view name) const {
    for (size_t position = 0; position < columns.size(); ++position) {
      if (columns[position].name == name) return position;
    }
    return std::nullopt;
  }
};

inline constexpr std::string_view kStoreInstance = "the embedded store";

// A feed's tables, and the database that has them.
struct SourceSchema {
  std::string instance;  // Tells a running database from any other, its own copies too.
  std::string version;
  std::vector<TableVersion> tables;
  std::set<uint32_t> unscanned;  // The ids of those that owe no scan.
  std::set<uint32_t> unseen;     // Of those whose changes are passed by until their scan.
  std::string money_sample;      // How it prints 1.25 as money, if it has that type.
  std::function<bool(const TablePath&)> would_watch;  // If such a table were created.
};

}  // namespace tidemark
