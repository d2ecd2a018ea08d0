#pragma once

#include <string>

#include "row/table.h"

namespace tidemark::pg {

// A condition for the rows of `table` within a partition's bounds, as a notice gives them. Empty,
// and so true, if there are none.
std::string ConditionOfBounds(const TableVersion& table, const std::string& bounds);

}  // namespace tidemark::pg
