#pragma once

#include "row/table.h"

namespace tidemark {

// The place in `other` of the column that `own` has at `position`, if the two are versions of one
// table. Ids decide where both columns have one, and otherwise names.
std::optional<size_t> FindCounterpart(const TableVersion& own, size_t position,
                                      const TableVersion& other);

}  // namespace tidemark
