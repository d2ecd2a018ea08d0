#include "source/postgres/scan/narrowing_sql.h"

#include <fmt/core.h>

#include <span>
#include <vector>

#include "base/text.h"
#include "pg/connection.h"
#include "row/literal.h"
#include "rules/plan.h"

namespace tidemark::pg {
namespace {

std::string WriteNarrowing(const sql::ast::Expr& node) {
  const bool is_and = node.kind == sql::ast::Expr::Kind::kAnd;
  if (is_and || node.kind == sql::ast::Expr::Kind::kOr) {
    std::vector<std::string> terms;
    terms.reserve(node.args.size());
    for (const sql::ast::Expr& term : node.args) terms.push_back(WriteNarrowing(term));
    return "(" + Join(terms, is_and ? " AND " : " OR ") + ")";
  }
  if (node.text == "not") return "(NOT " + WriteNarrowing(node.args.front()) + ")";
  const std::string column = QuoteName(node.args.front().text);
  if (node.args.size() == 1) return "(" + column + " IS NULL)";
  std::vector<std::string_view> values;
  for (const sql::ast::Expr& literal : std::span(node.args).subspan(1))
    values.push_back(literal.text);
  return fmt::format("({0}::pg_catalog.{1} OPERATOR(pg_catalog.{2}) ANY ({3}::pg_catalog.{1}[]))",
                     column, node.args.back().type.short_name(),
                     node.kind == sql::ast::Expr::Kind::kIn ? "=" : node.text,
                     QuoteText(ArrayLiteral(values)));
}

}  // namespace

std::string NarrowingSql(const TableVersion& table) {
  if (table.plan == nullptr || !table.plan->narrowing || table.plan->misfit) return "true";
  return fmt::format("coalesce({}, false)", WriteNarrowing(table.plan->narrowing->condition));
}

std::string SurelyShownSql(const TableVersion& table) {
  if (table.plan == nullptr || table.plan->conditions.empty()) return "true";
  const RulePlan& plan = *table.plan;
  const bool is_exact = plan.narrowing && plan.narrowing->is_exact && plan.former.empty();
  return is_exact && !plan.misfit ? NarrowingSql(table) : "false";
}

}  // namespace tidemark::pg
