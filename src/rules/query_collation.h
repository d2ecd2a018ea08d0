#pragma once

#include <span>

#include "base/error.h"
#include "row/table.h"
#include "sql/ast.h"
#include "sql/expr/binder.h"

namespace tidemark {

// Rewrites `expr` to treat strings as the source's collations would, or refuses the expression.
// `columns` is indexed by the slots of `binder`.
Status ApplyCollations(sql::ast::Expr& expr, sql::Binder& binder, std::span<const Column> columns,
                       Collation by_default);

}  // namespace tidemark
