#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "sql/ast.h"

namespace tidemark::sql {

// How deep operators, calls and brackets may nest. A chain of AND or OR does not nest.
// A level takes up to 4 KB of stack.
inline constexpr size_t kNestingMax = 1000;
inline constexpr int kParametersMax = 65535;

// Reads any number of statements, with semicolons between them.
Result<std::vector<ast::Statement>> ParseScript(std::string_view script);
// Reads a column's stored default.
Result<ast::Expr> ParseExpression(std::string_view text);

}  // namespace tidemark::sql
