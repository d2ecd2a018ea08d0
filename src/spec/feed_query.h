#pragma once

#include <string>
#include <vector>

#include "sql/ast.h"

namespace tidemark::sql {

// In a changefeed query, the row before the change. Its fields are the columns of a table so named.
inline constexpr std::string_view kPreviousRow = "cdc_prev";

// What follows the AS of a CREATE CHANGEFEED.
struct FeedQuery {
  ast::TableRef table;
  std::vector<ast::Named> outputs;
  std::optional<ast::Expr> condition;
  bool reads_previous = false;
};

// Refuses what no table could make right: other clauses, and functions whose results would differ
// in a repeat.
Result<FeedQuery> ParseFeedQuery(std::string_view text);

// The evaluator's `error`, which may speak of the store, as one about a query.
Error InFeedQuery(Error error);

}  // namespace tidemark::sql
