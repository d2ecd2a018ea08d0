#pragma once

#include <vector>

#include "sql/expr/expr.h"
#include "store/descriptor.h"

namespace tidemark::store {

// Returns sorted, disjoint spans that hold every row for which `condition` can be true. The
// condition's first slots are the table's columns. The spans are narrowed by comparisons, IN and
// ANY between key columns and constants, under any AND and OR.
std::vector<Span> KeySpans(const Descriptor& table, const sql::Expr& condition);

}  // namespace tidemark::store
