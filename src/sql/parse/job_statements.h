#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "sql/ast.h"
#include "sql/lexer.h"

// Parses the statements that list or control existing jobs. `tokens` and `text` are those of one
// statement.
namespace tidemark::sql {

bool IsJobListing(std::span<const Token> tokens);
Result<ast::JobListing> ParseJobListing(std::span<const Token> tokens);

std::optional<ast::ControlJob::Action> JobActionOf(std::span<const Token> tokens);
Result<ast::ControlJob> ParseJobControl(ast::ControlJob::Action action, std::string_view text,
                                        std::span<const Token> tokens);

}  // namespace tidemark::sql
