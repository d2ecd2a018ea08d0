// Output columns and assignments.

#include <utility>

#include "sql/parse/convert.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

using ast::Expr;
using Kind = Expr::Kind;

// PostgreSQL's name for an output column that was given none.
std::string Label(const Expr& value, bool with_types = true) {
  if (value.kind == Kind::kColumn) return value.text;
  if (value.kind == Kind::kCall && value.text == "[]" && !value.args.empty())
    return Label(value.args[0]);
  if (value.kind == Kind::kCall && value.text != "not" && value.text[0] >= 'a' &&
      value.text[0] <= 'z' && value.text.find(' ') == std::string::npos) {
    return value.text;
  }
  if (value.kind == Kind::kArray) return "array";
  if (value.kind == Kind::kCast) {
    std::string inner = Label(value.args[0], false);
    return inner == "?column?" && with_types ? std::string(value.type.short_name()) : inner;
  }
  const bool is_case = value.kind == Kind::kCase || value.kind == Kind::kSimpleCase;
  return is_case && with_types ? "case" : "?column?";
}

}  // namespace

Result<std::vector<ast::Named>> ExprConverter::Targets(Nodes nodes) {
  std::vector<ast::Named> targets;
  for (const Node* node : nodes) {
    const PgQuery__ResTarget& target = *node->res_target;
    if (target.n_indirection != 0) return Lacks("assignment to a part of a value", "set all of it");
    const Node* value = target.val;
    if (TM_IS(*value, MULTI_ASSIGN_REF)) {  // SET (a, b) = (1, 2)
      const PgQuery__MultiAssignRef& part = *value->multi_assign_ref;
      if (!TM_IS(*part.source, ROW_EXPR) ||
          std::cmp_not_equal(part.source->row_expr->n_args, part.ncolumns)) {
        return SqlError(sqlstate::kSyntaxError, "SET needs one value for each of its columns");
      }
      value = part.source->row_expr->args[part.colno - 1];
    }
    ast::Named& named = targets.emplace_back();
    TM_ASSIGN(named.value, One(*value));
    named.name = *target.name != '\0' ? target.name : Label(named.value);
  }
  return targets;
}

}  // namespace tidemark::sql
