#pragma once

#include <string_view>
#include <vector>

#include "sql/ast.h"

namespace tidemark {

// Reads a client's statements and checks those about feeds too, so that a script with a syntax
// error anywhere runs none of them.
Result<std::vector<sql::ast::Statement>> ParseClientScript(std::string_view script);

}  // namespace tidemark
