#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "sql/ast.h"
#include "sql/lexer.h"

// Parses the statements that list or control existing jobs. `tokens` and `text` are those of one
// statement.
namespace tidemark::sql {

// Parses the SELECT that gives a statement its jobs.
using ParseQuery = std::function<Result<ast::Select>(std::span<const Token> tokens)>;

bool IsJobListing(std::span<const Token> tokens);
Result<ast::JobListing> ParseJobListing(std::span<const Token> tokens,
                                        const ParseQuery& parse_query);

std::optional<ast::ControlJob::Action> JobActionOf(std::span<const Token> tokens);
Result<ast::ControlJob> ParseJobControl(ast::ControlJob::Action action, std::string_view text,
                                        std::span<const Token> tokens,
                                        const ParseQuery& parse_query);

}  // namespace tidemark::sql
