#pragma once

#include <optional>
#include <span>
#include <vector>

#include "row/row.h"
#include "row/table.h"

namespace tidemark {

// `own` and `other` are versions of one table. Finds the position in `other` of the column that
// `own` has at `position`. Columns match by id where both have one, and otherwise by name.
std::optional<size_t> FindMatchingColumn(const TableVersion& own, size_t position,
                                         const TableVersion& other);

// The row's old cells in its present columns, since they may predate a schema change. A column that
// is new, or has another kind of type, gets a null. The result may point into `aligned`.
std::span<const Cell> AlignBefore(const Row& row, std::vector<Cell>& aligned);

}  // namespace tidemark
