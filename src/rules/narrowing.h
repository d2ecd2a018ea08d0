#pragma once

#include <optional>
#include <vector>

#include "row/table.h"
#include "sql/ast.h"

namespace tidemark {

// The part of a filter that a scan can leave to its database, because that part cannot fail and
// means the same there. A narrowing holds for every row that the filter lets through. An absent
// narrowing stands for all rows.
struct Narrowing {
  // AND and OR over tests, which may be negated. A test is a column with IS NULL, or with a
  // comparison or IN against literals of the column's own type.
  sql::ast::Expr condition;
  bool is_exact = true;  // The condition holds for no row that the filter holds back.

  static std::optional<Narrowing> Of(const sql::ast::Expr& filter, const TableVersion& table);
  static std::optional<Narrowing> AllOf(const std::vector<std::optional<Narrowing>>& terms);
  static std::optional<Narrowing> AnyOf(const std::vector<std::optional<Narrowing>>& terms);
};

}  // namespace tidemark
