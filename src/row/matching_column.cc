#include "row/matching_column.h"

#include <algorithm>

namespace tidemark {
namespace {

bool HasSameKinds(const Type& one, const Type& other) {
  return one.kind == other.kind && std::ranges::equal(one.members, other.members, HasSameKinds);
}

}  // namespace

std::optional<size_t> FindMatchingColumn(const TableVersion& own, size_t position,
                                         const TableVersion& other) {
  const Column& column = own.columns[position];
  if (const auto same = other.FindId(column.id)) return same;
  const auto same_name = other.FindColumn(column.name);
  if (!same_name) return std::nullopt;
  const uint32_t id = other.columns[*same_name].id;
  return (column.id == 0 || id == 0) && !own.FindId(id) ? same_name : std::nullopt;
}

std::span<const Cell> AlignBefore(const Row& row, std::vector<Cell>& aligned) {
  if (row.before_table == nullptr || row.before_table == row.table) return row.before;
  aligned.clear();
  for (const Column& column : row.table->columns) {
    const auto old = FindMatchingColumn(*row.table, aligned.size(), *row.before_table);
    const bool is_same = old && HasSameKinds(row.before_table->columns[*old].type, column.type);
    aligned.push_back(is_same ? row.before[*old] : Cell{});
  }
  return aligned;
}

}  // namespace tidemark
