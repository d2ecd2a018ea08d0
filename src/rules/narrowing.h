#pragma once

#include <optional>
#include <vector>

#include "row/table.h"
#include "sql/ast.h"

namespace tidemark {

// The part of a filter that a scan can leave to its database: one that cannot fail, and that means
// the same there. It holds for every row that the filter lets through. Where one is optional,
// nothing stands for all rows.
struct Narrowing {
  // It has AND and OR over these and their NOT: `IS NULL` of a column, and a column that is
  // compared with, or IN, literals of its own type.
  sql::ast::Expr condition;
  bool is_exact = true;  // It holds for no other row.

  static std::optional<Narrowing> Of(const sql::ast::Expr& filter, const TableVersion& table);
  static std::optional<Narrowing> AllOf(const std::vector<std::optional<Narrowing>>& terms);
  static std::optional<Narrowing> AnyOf(const std::vector<std::optional<Narrowing>>& terms);
};

}  // namespace tidemark
