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

struct ColumnDescriptor {
  uint32_t id = 0;  // Never used again in its table, so stored rows outlive any ALTER.
  std::string name;
  sql::DataType type;
  bool not_null = false;
  uint8_t family = 0;
  uint32_t sequence_id = 0;  // Of a serial column.
  std::string default_sql;
  std::optional<std::string> missing;  // Its value in the rows that are older than it.

  std::shared_ptr<const sql::ast::Expr> parsed_default;
};

// One version of a table's definition. Once it is shared, it never changes.
struct Descriptor {
  uint32_t id = 0;
  uint32_t version = 0;
  Timestamp valid_from;
  bool dropped = false;
  std::string name;
  uint32_t storage_id = 0;  // Starts every key. A truncate takes a new one.
  std::vector<ColumnDescriptor> columns;
  std::vector<size_t> key;  // Positions in `columns`.
  std::string key_name;
  std::vector<std::string> families;  // One stays when its last column is dropped.
  uint32_t last_column_id = 0;

  std::vector<uint32_t> positions;  // By column id. That of a dropped column is past the end.

  // Fills in `positions` and the parsed defaults.
  Status Complete();

  Span span() const { return PrefixSpan(StoragePrefix(storage_id)); }
  std::optional<size_t> FindColumn(std::string_view wanted) const;
  bool IsKey(size_t position) const;

  // Reads the stored cells of a whole row into one cell for each column.
  void Decode(std::string_view stored, std::span<Cell> cells) const;
  // The same for a delete, which has only the key.
  void DecodeKey(std::string_view stored, std::span<Cell> cells) const;
  // The key of a decoded row, as "(1, oslo)".
  std::string DescribeKey(std::span<const Cell> cells) const;

  std::string Serialize() const;
  static Result<Descriptor> Parse(std::string_view stored);
};

using DescriptorPtr = std::shared_ptr<const Descriptor>;

}  // namespace tidemark::store
