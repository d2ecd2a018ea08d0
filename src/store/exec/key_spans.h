#pragma once

#include <vector>

#include "sql/expr/expr.h"
#include "store/descriptor.h"

namespace tidemark::store {

// Spans, in order and apart, that hold every row for which `condition` can be true. Its first
// slots are the table's columns. They follow comparisons, IN and ANY of key columns with
// constants, under any AND and OR.
std::vector<Span> KeySpans(const Descriptor& table, const sql::Expr& condition);

}  // namespace tidemark::store
