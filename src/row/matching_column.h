#pragma once

#include "row/table.h"

namespace tidemark {

// `own` and `other` are versions of one table. Finds the position in `other` of the column that
// `own` has at `position`. Columns match by id where both have one, and otherwise by name.
std::optional<size_t> FindMatchingColumn(const TableVersion& own, size_t position,
                                         const TableVersion& other);

}  // namespace tidemark
