#include "row/matching_column.h"

#include <algorithm>

namespace tidemark {
namespace {

std::optional<size_t> FindId(const TableVersion& table, uint32_t id) {
  const auto found = std::ranges::find(table.columns, id, &Column::id);
  if (id == 0 || found == table.columns.end()) return std::nullopt;
  return found - table.columns.begin();
}

}  // namespace

std::optional<size_t> FindMatchingColumn(const TableVersion& own, size_t position,
                                         const TableVersion& other) {
  const Column& column = own.columns[position];
  if (const auto same = FindId(other, column.id)) return same;
  const auto same_name = other.FindColumn(column.name);
  if (!same_name) return std::nullopt;
  const uint32_t id = other.columns[*same_name].id;
  return (column.id == 0 || id == 0) && !FindId(own, id) ? same_name : std::nullopt;
}

}  // namespace tidemark
