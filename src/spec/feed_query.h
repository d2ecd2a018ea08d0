#pragma once

#include <string>
#include <vector>

#include "sql/ast.h"

namespace tidemark::sql {

// A query's name for the row before the change. Its fields are read as the columns of a table with
// this name.
inline constexpr std::string_view kPreviousRow = "cdc_prev";

// What follows the AS of a CREATE CHANGEFEED.
struct FeedQuery {
  ast::TableRef table;
  std::vector<ast::Named> outputs;
  std::optional<ast::Expr> condition;
  bool reads_previous = false;
  // The condition has event_op(), cdc_prev or the change's time, so it is not about a row alone.
  bool filters_events = false;
};

// Parses a query, and refuses what would be wrong for any table: clauses other than FROM and WHERE,
// and functions whose results would differ when a message is repeated.
Result<FeedQuery> ParseFeedQuery(std::string_view text);

// Parses the WHERE of a target, as a query that has nothing else.
Result<FeedQuery> ParseFeedFilter(std::string_view condition);

// Rewords an error of the evaluator, which may speak of the store, to speak of a changefeed query.
Error InFeedQuery(Error error);

}  // namespace tidemark::sql
