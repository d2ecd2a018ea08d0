#pragma once

#include <cstddef>
#include <span>

#include "sql/lexer.h"

namespace tidemark::sql {

// At least the depth, in operators, calls and brackets, of the tree that `tokens` parse to.
// libpg_query recurses without a limit, so this has to be known before it runs.
size_t NestingOf(std::span<const Token> tokens);

}  // namespace tidemark::sql
