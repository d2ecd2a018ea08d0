#pragma once

#include <cstddef>
#include <span>

#include "sql/lexer.h"

namespace tidemark::sql {

// An upper bound on the depth, in operators, calls and brackets, of the tree that `tokens` parse
// to. libpg_query recurses without a limit, so the depth has to be known before the library runs.
size_t NestingOf(std::span<const Token> tokens);

}  // namespace tidemark::sql
