#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "sql/ast.h"
#include "sql/lexer.h"

// The statements about jobs that exist. `tokens` are those of one statement, and `text` is its own.
namespace tidemark::sql {

bool IsJobListing(std::span<const Token> tokens);
Result<ast::JobListing> ParseJobListing(std::span<const Token> tokens);

std::optional<ast::ControlJob::Action> JobActionOf(std::span<const Token> tokens);
Result<ast::ControlJob> ParseJobControl(ast::ControlJob::Action action, std::string_view text,
                                        std::span<const Token> tokens);

}  // namespace tidemark::sql
