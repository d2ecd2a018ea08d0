#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sql/value/type.h"
#include "store/format.h"

namespace tidemark::sql::ast {
struct Expr;
}

namespace tidemark::store {

// One column of a table's definition.
struct ColumnDescriptor {
  uint32_t id = 0;  // Never reused in the table, so stored rows stay readable after any ALTER.
  std::string name;
  sql::DataType type;
  bool not_null = false;
  uint8_t family = 0;
  uint32_t sequence_id = 0;  // Nonzero for a serial column.
  std::string default_sql;
  // The column's value in rows that were written before the column was added.
  std::optional<std::string> missing;

  std::shared_ptr<const sql::ast::Expr> parsed_default;
};

// One version of a table's definition. Once it is shared, it never changes.
struct Descriptor {
  uint32_t id = 0;
  uint32_t version = 0;
  Timestamp valid_from;
  bool dropped = false;
  std::string name;
  uint32_t storage_id = 0;  // The prefix of every row's key. A truncate takes a new id.
  std::vector<ColumnDescriptor> columns;
  std::vector<size_t> key;  // Positions in `columns`.
  std::string key_name;
  std::vector<std::string> families;  // A family stays even when its last column is dropped.
  uint32_t last_column_id = 0;

  // Each column's position, by column id. A dropped column's position is past the end.
  std::vector<uint32_t> positions;

  // Fills in `positions` and the parsed defaults.
  Status Complete();

  Span span() const { return PrefixSpan(StoragePrefix(storage_id)); }
  std::optional<size_t> FindColumn(std::string_view wanted) const;
  bool IsKey(size_t position) const;

  // Reads the stored cells of a whole row into one cell for each column.
  void Decode(std::string_view stored, std::span<Cell> cells) const;
  // As Decode, for a delete, which stores only the key.
  void DecodeKey(std::string_view stored, std::span<Cell> cells) const;
  // The key of a decoded row, as "(1, oslo)".
  std::string DescribeKey(std::span<const Cell> cells) const;

  std::string Serialize() const;
  static Result<Descriptor> Parse(std::string_view stored);
};

using DescriptorPtr = std::shared_ptr<const Descriptor>;

}  // namespace tidemark::store
