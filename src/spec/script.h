#pragma once

#include <string_view>
#include <vector>

#include "sql/ast.h"

namespace tidemark {

// Parses a client's script, including its changefeed statements, so that a script with a syntax
// error anywhere runs no statement.
Result<std::vector<sql::ast::Statement>> ParseClientScript(std::string_view script);

}  // namespace tidemark
