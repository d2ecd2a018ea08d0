#include "spec/feed_query.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "sql/condition.h"
#include "sql/expr/aggregate.h"
#include "sql/parser.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

constexpr auto kClockFunctions =
    std::to_array<std::string_view>({"now", "current_timestamp", "localtimestamp", "current_date",
                                     "localtime", "clock_timestamp", "cluster_logical_timestamp"});

Error Refused(std::string_view what, std::string remedy) {
  return SqlError(sqlstate::kUnsupported, fmt::format("a changefeed query cannot have {}", what),
                  std::move(remedy));
}

bool IsPrevious(const ast::Expr& expr) {
  return expr.table == kPreviousRow ||
         (expr.kind == ast::Expr::Kind::kColumn && expr.table.empty() && expr.text == kPreviousRow);
}

bool ReadsEvent(const ast::Expr& expr) {
  constexpr std::array<std::string_view, 4> kEventFunctions{
      "event_op", "event_schema_timestamp", "statement_timestamp", "transaction_timestamp"};
  return IsPrevious(expr) ||
         (expr.kind == ast::Expr::Kind::kCall &&
          std::ranges::count(kEventFunctions, expr.text) != 0) ||
         (expr.kind == ast::Expr::Kind::kColumn && expr.text == "crdb_internal_mvcc_timestamp") ||
         std::ranges::any_of(expr.args, ReadsEvent);
}

Status Inspect(const ast::Expr& expr, FeedQuery& query) {
  using Kind = ast::Expr::Kind;
  if (expr.kind == Kind::kParameter) return Refused("parameters", "write the value in its place");
  if (expr.kind == Kind::kCall && std::ranges::count(kClockFunctions, expr.text) != 0) {
    return Refused(expr.text, "statement_timestamp() gives the change's time, in a repeat too");
  }
  if (expr.kind == Kind::kCall && Aggregate::Named(expr.text)) {
    return Refused("aggregates", "it sees one row at a time");
  }
  query.reads_previous |= IsPrevious(expr);
  for (const ast::Expr& arg : expr.args) TM_TRY(Inspect(arg, query));
  return {};
}

}  // namespace

Result<FeedQuery> ParseFeedQuery(std::string_view text) {
  TM_ASSIGN(auto statements, ParseScript(text).map_error(InFeedQuery));
  auto* select = statements.size() == 1
                     ? std::get_if<ast::Select>(std::get_if<ast::TableStatement>(statements.data()))
                     : nullptr;
  const char* form = "write SELECT expressions FROM table [WHERE condition]";
  if (select == nullptr || !select->table || select->targets.empty()) {
    return SqlError(sqlstate::kSyntaxError, "a changefeed query selects from one table", form);
  }
  if (select->distinct || select->as_of || !select->group_by.empty() || select->having ||
      !select->order_by.empty() || select->limit || select->offset || select->locks) {
    return Refused("clauses other than FROM and WHERE", form);
  }
  FeedQuery query{*select->table, std::move(select->targets), std::move(select->where)};
  if (query.table.alias == kPreviousRow) return Refused("a table called cdc_prev", "add AS t");
  for (const ast::Named& output : query.outputs) TM_TRY(Inspect(output.value, query));
  if (query.condition) TM_TRY(Inspect(*query.condition, query));
  query.filters_events = query.condition && ReadsEvent(*query.condition);
  return query;
}

Result<FeedQuery> ParseFeedFilter(std::string_view condition) {
  if (condition.size() > kConditionBytesMax) {
    return SqlError(sqlstate::kTooComplex, "a target's condition has at most 64KB",
                    "keep what it lists in a column of the table");
  }
  TM_ASSIGN(FeedQuery query, ParseFeedQuery(fmt::format("SELECT 1 FROM t WHERE ({})", condition)));
  query.table = {};
  query.outputs.clear();
  return query;
}

Error InFeedQuery(Error error) {
  for (std::string* text : {&error.cause, &error.remedy}) {
    for (const std::string_view store : {"Tidemark's store ", "the store "}) {
      if (text->starts_with(store)) text->replace(0, store.size(), "a changefeed query ");
    }
  }
  if (error.remedy.starts_with("SHOW COLUMNS")) error.remedy = "a string goes in single quotes";
  return error;
}

}  // namespace tidemark::sql
