#pragma once

#include <span>

#include "base/error.h"
#include "sql/ast.h"
#include "sql/lexer.h"

// What CockroachDB's scripts have around their feeds: external connections, cluster settings, and
// statements that Tidemark lacks. `tokens` are those of one statement, and not empty.
namespace tidemark::sql {

bool IsConnectionControl(std::span<const Token> tokens);
Result<ast::ControlConnection> ParseConnectionControl(std::span<const Token> tokens);

bool IsClusterSetting(std::span<const Token> tokens);
// For SET and RESET.
Result<ast::NoEffect> ParseClusterSetting(std::span<const Token> tokens);
// Returns the SELECT that answers a SHOW CLUSTER SETTING.
Result<std::string> QueryForClusterSetting(std::span<const Token> tokens);

// Refuses a statement that CockroachDB has and Tidemark lacks.
Status RefuseWhatIsLacking(std::span<const Token> tokens);

}  // namespace tidemark::sql
