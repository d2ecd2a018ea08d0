#include "row/matching_column.h"

namespace tidemark {

std::optional<size_t> FindMatchingColumn(const TableVersion& own, size_t position,
                                         const TableVersion& other) {
  const Column& column = own.columns[position];
  if (const auto same = other.FindId(column.id)) return same;
  const auto same_name = other.FindColumn(column.name);
  if (!same_name) return std::nullopt;
  const uint32_t id = other.columns[*same_name].id;
  return (column.id == 0 || id == 0) && !own.FindId(id) ? same_name : std::nullopt;
}

}  // namespace tidemark
