#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "sql/ast.h"

namespace tidemark::sql {

inline constexpr size_t kConditionBytesMax = size_t{64} * 1024;

// Parses the condition of a RESCAN. It refuses all that could do more than compute a value from one
// row: subqueries, aggregates, and any function that is not on a fixed list.
Result<ast::Expr> ParseCondition(std::string_view text);

}  // namespace tidemark::sql
