#pragma once

#include <span>
#include <string>
#include <vector>

#include "row/message.h"
#include "row/row.h"

namespace tidemark {

// A row's values as a test writes them. "NULL" is null, and "?" is unavailable.
using Texts = std::vector<std::string>;

// The cells point into `texts`.
inline std::vector<Cell> CellsOf(const Texts& texts) {
  std::vector<Cell> cells;
  for (const std::string& text : texts) {
    cells.push_back(text == "NULL" ? Cell{} : text == "?" ? Cell::Unavailable() : Cell::Text(text));
  }
  return cells;
}

inline Texts TextsOf(std::span<const Cell> cells) {
  Texts texts;
  for (const Cell& cell : cells) {
    texts.emplace_back(cell.is_null() ? "NULL" : cell.is_unavailable() ? "?" : cell.text);
  }
  return texts;
}

// A table whose first column is an integer key. The others are text.
inline TableVersion MakeTable(const std::string& topic, const Texts& columns, uint32_t id = 1,
                              uint32_t version = 1) {
  TableVersion table{.table_id = id, .version = version, .topic = topic, .key = {0}};
  for (const std::string& name : columns) table.columns.push_back({.name = name});
  table.columns.front().type.kind = TypeKind::kInteger;
  return table;
}

inline void AddMessage(MessageBatch& batch, const TableVersion& table, std::string_view key,
                       std::string_view value) {
  batch.messages.push_back({&table, batch.bytes.size(), key.size(), value.size()});
  batch.bytes.Append(key);
  batch.bytes.Append(value);
}

}  // namespace tidemark
