#include <algorithm>
#include <array>

#include "base/text.h"
#include "sql/parse/convert.h"
#include "sql/parser.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

using ast::Expr;
using Kind = Expr::Kind;

Expr Literal(std::string text, Scalar type) {
  return {.kind = Kind::kLiteral, .text = std::move(text), .type = {type}};
}

Expr Call(std::string name, Expr argument) {
  Expr call{Kind::kCall, std::move(name)};
  call.args.push_back(std::move(argument));
  return call;
}

Expr Pair(Kind kind, Expr left, Expr right) {
  Expr pair{kind};
  pair.args.push_back(std::move(left));
  pair.args.push_back(std::move(right));
  return pair;
}

Result<Expr> NotIf(bool negated, Result<Expr> condition) {
  if (!condition || !negated) return condition;
  return Call("not", *std::move(condition));
}

Result<Expr> Constant(const PgQuery__AConst& node) {
  switch (node.val_case) {
    case PG_QUERY__A__CONST__VAL_IVAL:
      return Literal(std::to_string(node.ival->ival), Scalar::kInt4);
    case PG_QUERY__A__CONST__VAL_FVAL: {
      const std::string_view text = node.fval->fval;
      return Literal(std::string(text), ParseNumber<int32_t>(text)   ? Scalar::kInt4
                                        : ParseNumber<int64_t>(text) ? Scalar::kInt8
                                                                     : Scalar::kNumeric);
    }
    case PG_QUERY__A__CONST__VAL_BOOLVAL:
      return Literal(node.boolval->boolval != 0 ? "true" : "false", Scalar::kBool);
    case PG_QUERY__A__CONST__VAL_SVAL:
      return Literal(node.sval->sval, Scalar::kUnknown);
    case PG_QUERY__A__CONST__VAL_BSVAL:
      return Lacks("bit strings", "write bytes as '\\x0aff'");
    default:
      return Expr{};
  }
}

Expr ColumnOrStar(Nodes parts) {
  Expr column{TM_IS(*parts.back(), A_STAR) ? Kind::kStar : Kind::kColumn};
  if (column.kind == Kind::kColumn) column.text = LastName(parts);
  if (parts.size() > 1) column.table = LastName(parts.first(parts.size() - 1));
  return column;
}

// CURRENT_DATE and its kin.
Expr Keyword(const PgQuery__SQLValueFunction& node) {
  constexpr std::array kNames{
      "current_date", "current_time", "current_time",   "current_timestamp", "current_timestamp",
      "localtime",    "localtime",    "localtimestamp", "localtimestamp",    "current_user",
      "current_user", "current_user", "session_user",   "current_catalog",   "current_schema"};
  Expr call{Kind::kCall, kNames.at(node.op - PG_QUERY__SQLVALUE_FUNCTION_OP__SVFOP_CURRENT_DATE)};
  if (node.typmod < 0) return call;
  const Scalar type = call.text == "current_timestamp" ? Scalar::kTimestampTz
                      : call.text == "localtimestamp"  ? Scalar::kTimestamp
                                                       : Scalar::kTime;
  return {.kind = Kind::kCast, .args = {call}, .type = {type, false, std::min(node.typmod, 6)}};
}

}  // namespace

std::string LastName(Nodes parts) { return parts.back()->string->sval; }

Result<DataType> ConvertType(const PgQuery__TypeName& name) {
  std::vector<int> modifiers;
  for (const Node* modifier : TM_NODES(name, typmods)) {
    modifiers.push_back(ParseNumber<int>(ConstantText(modifier).value_or("")).value_or(-1));
  }
  if (name.n_array_bounds > 1) return NoDimensions();
  if (name.setof != 0) return Lacks("SETOF");
  if (!modifiers.empty() && LastName(TM_NODES(name, names)) == "interval") {
    return Lacks("fields or a precision for an interval",
                 "put the unit inside the quotes, as in interval '1 day'");
  }
  TM_ASSIGN(DataType type, DataType::FromName(LastName(TM_NODES(name, names)), modifiers));
  type.array = name.n_array_bounds == 1;
  return type;
}

std::optional<std::string> ConstantText(const Node* node) {
  if (node == nullptr) return std::nullopt;
  if (TM_IS(*node, STRING)) return node->string->sval;
  if (TM_IS(*node, INTEGER)) return std::to_string(node->integer->ival);
  if (TM_IS(*node, BOOLEAN)) return node->boolean->boolval != 0 ? "true" : "false";
  if (!TM_IS(*node, A_CONST)) return std::nullopt;
  return Constant(*node->a_const).value_or(Expr{}).text;
}

ExprConverter::ExprConverter(std::string_view text)
    : text_(text), nodes_left_(std::min<size_t>(3 * text.size() + 100, 4'000'000)) {}

Result<Expr> ExprConverter::One(const Node& node) {
  TM_ASSIGN(Expr converted, ByKind(node));
  const size_t nodes = 1 + converted.text.size() / sizeof(Expr);
  if (nodes > nodes_left_) {
    return SqlError(sqlstate::kTooComplex,
                    "the statement repeats too many operands of BETWEEN or of row comparisons",
                    "write them with =, < and AND");
  }
  nodes_left_ -= nodes;
  return converted;
}

Result<Expr> ExprConverter::ByKind(const Node& node) {
  switch (node.node_case) {
    case PG_QUERY__NODE__NODE_A_CONST:
      return Constant(*node.a_const);
    case PG_QUERY__NODE__NODE_COLUMN_REF:
      return ColumnOrStar(TM_NODES(*node.column_ref, fields));
    case PG_QUERY__NODE__NODE_PARAM_REF:
      if (node.param_ref->number < 1 || node.param_ref->number > kParametersMax) {
        return SqlError(sqlstate::kUnknownParameter, "parameters go from $1 to $65535");
      }
      return Expr{.kind = Kind::kParameter, .number = node.param_ref->number};
    case PG_QUERY__NODE__NODE_SET_TO_DEFAULT:
      return Expr{Kind::kDefault};
    case PG_QUERY__NODE__NODE_TYPE_CAST: {
      auto cast = Make(Kind::kCast, "", {&node.type_cast->arg, 1});
      if (!cast) return cast;
      TM_ASSIGN(cast->type, ConvertType(*node.type_cast->type_name));
      return cast;
    }
    case PG_QUERY__NODE__NODE_A_EXPR:
      return Operation(*node.a_expr);
    case PG_QUERY__NODE__NODE_BOOL_EXPR: {
      const auto kind = node.bool_expr->boolop;
      const Nodes args = TM_NODES(*node.bool_expr, args);
      if (kind == PG_QUERY__BOOL_EXPR_TYPE__NOT_EXPR) return Make(Kind::kCall, "not", args);
      return Make(kind == PG_QUERY__BOOL_EXPR_TYPE__AND_EXPR ? Kind::kAnd : Kind::kOr, "", args);
    }
    case PG_QUERY__NODE__NODE_NULL_TEST:
      return NotIf(node.null_test->nulltesttype == PG_QUERY__NULL_TEST_TYPE__IS_NOT_NULL,
                   Make(Kind::kCall, "is null", {&node.null_test->arg, 1}));
    case PG_QUERY__NODE__NODE_BOOLEAN_TEST:
      return TruthTest(*node.boolean_test);
    case PG_QUERY__NODE__NODE_FUNC_CALL:
      return Function(*node.func_call);
    case PG_QUERY__NODE__NODE_CASE_EXPR:
      return Case(*node.case_expr);
    case PG_QUERY__NODE__NODE_COALESCE_EXPR:
      return Make(Kind::kCall, "coalesce", TM_NODES(*node.coalesce_expr, args));
    case PG_QUERY__NODE__NODE_MIN_MAX_EXPR:
      return Make(Kind::kCall,
                  node.min_max_expr->op == PG_QUERY__MIN_MAX_OP__IS_LEAST ? "least" : "greatest",
                  TM_NODES(*node.min_max_expr, args));
    case PG_QUERY__NODE__NODE_SQLVALUE_FUNCTION:
      return Keyword(*node.sqlvalue_function);
    case PG_QUERY__NODE__NODE_A_ARRAY_EXPR:
      return Make(Kind::kArray, "", TM_NODES(*node.a_array_expr, elements));
    case PG_QUERY__NODE__NODE_A_INDIRECTION:
      return Subscript(*node.a_indirection);
    case PG_QUERY__NODE__NODE_SUB_LINK:
      return Lacks("subqueries", "run the inner query first, and pass its result");
    case PG_QUERY__NODE__NODE_ROW_EXPR:
      return Lacks("row values outside comparisons", "name each column");
    case PG_QUERY__NODE__NODE_COLLATE_CLAUSE: {
      const std::string name = LastName(TM_NODES(*node.collate_clause, collname));
      if (name != "C" && name != "POSIX") {
        return Lacks("collations", "remove COLLATE; strings sort by their bytes");
      }
      return Make(Kind::kCall, ast::kCollateC, {&node.collate_clause->arg, 1});
    }
    case PG_QUERY__NODE__NODE_GROUPING_SET:
      return Lacks("ROLLUP, CUBE or GROUPING SETS", "run one query for each grouping");
    default:
      return Lacks("this kind of expression", "docs/reference/sql.md lists those that it has");
  }
}

Result<std::vector<Expr>> ExprConverter::Each(Nodes nodes) {
  std::vector<Expr> converted;
  converted.reserve(nodes.size());
  for (const Node* node : nodes) {
    TM_ASSIGN(converted.emplace_back(), One(*node));
  }
  return converted;
}

Result<std::optional<Expr>> ExprConverter::Optional(const Node* node) {
  std::optional<Expr> converted;
  if (node == nullptr) return converted;
  TM_ASSIGN(converted, One(*node));
  return converted;
}

Result<Expr> ExprConverter::Make(Kind kind, std::string text, Nodes args) {
  Expr made{kind, std::move(text)};
  TM_ASSIGN(made.args, Each(args));
  return made;
}

Result<Expr> ExprConverter::Operation(const PgQuery__AExpr& node) {
  const std::string name = LastName(TM_NODES(node, name));
  const std::array operands{node.lexpr, node.rexpr};
  switch (node.kind) {
    case PG_QUERY__A__EXPR__KIND__AEXPR_OP:
    case PG_QUERY__A__EXPR__KIND__AEXPR_LIKE:
    case PG_QUERY__A__EXPR__KIND__AEXPR_ILIKE:
      if (node.lexpr == nullptr) return Make(Kind::kCall, name, {&node.rexpr, 1});
      return Comparison(name, node.lexpr, node.rexpr);
    case PG_QUERY__A__EXPR__KIND__AEXPR_OP_ANY:
      return Make(Kind::kAny, name, operands);
    case PG_QUERY__A__EXPR__KIND__AEXPR_OP_ALL:
      return Make(Kind::kAll, name, operands);
    case PG_QUERY__A__EXPR__KIND__AEXPR_DISTINCT:
    case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT:
      return NotIf(node.kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT,
                   Make(Kind::kCall, "is distinct from", operands));
    case PG_QUERY__A__EXPR__KIND__AEXPR_NULLIF:
      return Make(Kind::kCall, "nullif", operands);
    case PG_QUERY__A__EXPR__KIND__AEXPR_IN:
      return NotIf(name != "=", Membership(node));
    case PG_QUERY__A__EXPR__KIND__AEXPR_BETWEEN:
    case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN: {
      TM_ASSIGN(Expr low, Comparison(">=", node.lexpr, node.rexpr->list->items[0]));
      TM_ASSIGN(Expr high, Comparison("<=", node.lexpr, node.rexpr->list->items[1]));
      return NotIf(name != "BETWEEN", Pair(Kind::kAnd, std::move(low), std::move(high)));
    }
    default:
      return Lacks("SIMILAR TO or BETWEEN SYMMETRIC", "use LIKE or BETWEEN");
  }
}

// Converts any operator that has two operands, which may be rows.
Result<Expr> ExprConverter::Comparison(const std::string& name, Node* left, Node* right) {
  if (!TM_IS(*left, ROW_EXPR) || !TM_IS(*right, ROW_EXPR)) {
    return Make(Kind::kCall, name, std::array{left, right});
  }
  // Refuse nested comparisons of rows: each adds many levels to the tree, and NestingOf does not
  // count them.
  if (std::exchange(in_row_, true)) {
    return Lacks("a comparison of rows inside another", "write the inner one with AND");
  }
  auto result =
      CompareRows(name, TM_NODES(*left->row_expr, args), TM_NODES(*right->row_expr, args));
  in_row_ = false;
  return result;
}

// Expands a comparison of rows, which is decided by the first pair of values that differ.
Result<Expr> ExprConverter::CompareRows(const std::string& name, Nodes lefts, Nodes rights) {
  constexpr size_t kRowWidthMax = 32;
  const bool orders = name == "<" || name == "<=" || name == ">" || name == ">=";
  if (lefts.size() != rights.size() || lefts.empty() || lefts.size() > kRowWidthMax ||
      (!orders && name != "=" && name != "<>")) {
    return SqlError(sqlstate::kSyntaxError,
                    "rows can only be compared, with 1 to 32 values on both sides alike");
  }
  const auto compare = [&](const std::string& by, size_t at) {
    return Make(Kind::kCall, by, std::array{lefts[at], rights[at]});
  };
  TM_ASSIGN(Expr result, compare(orders ? name : "=", lefts.size() - 1));
  for (size_t at = lefts.size() - 1; at-- > 0;) {
    TM_ASSIGN(Expr same, compare("=", at));
    result = Pair(Kind::kAnd, std::move(same), std::move(result));
    if (!orders) continue;
    TM_ASSIGN(Expr decided, compare(name.substr(0, 1), at));
    result = Pair(Kind::kOr, std::move(decided), std::move(result));
  }
  return NotIf(name == "<>", std::move(result));
}

Result<Expr> ExprConverter::Membership(const PgQuery__AExpr& node) {
  const Nodes candidates = TM_NODES(*node.rexpr->list, items);
  if (!TM_IS(*node.lexpr, ROW_EXPR)) {
    std::vector<Node*> args{node.lexpr};
    args.insert(args.end(), candidates.begin(), candidates.end());
    return Make(Kind::kIn, "", args);
  }
  Expr any{Kind::kOr};
  for (Node* candidate : candidates) {
    TM_ASSIGN(any.args.emplace_back(), Comparison("=", node.lexpr, candidate));
  }
  return any;
}

Result<Expr> ExprConverter::Function(const PgQuery__FuncCall& node) {
  if (node.over != nullptr) return Lacks("window functions");
  if (node.n_agg_order != 0 || node.agg_filter != nullptr || node.func_variadic != 0) {
    return Lacks("ORDER BY, FILTER or VARIADIC in a call", "use CASE inside the aggregate");
  }
  auto call = Make(Kind::kCall, LastName(TM_NODES(node, funcname)), TM_NODES(node, args));
  if (!call) return call;
  if (node.agg_star != 0) call->args.push_back({Kind::kStar});
  call->distinct = node.agg_distinct != 0;
  return call;
}

Result<Expr> ExprConverter::Case(const PgQuery__CaseExpr& node) {
  std::vector<Node*> args;
  if (node.arg != nullptr) args.push_back(node.arg);
  for (const Node* branch : TM_NODES(node, args)) {
    args.insert(args.end(), {branch->case_when->expr, branch->case_when->result});
  }
  if (node.defresult != nullptr) args.push_back(node.defresult);
  auto made = Make(node.arg != nullptr ? Kind::kSimpleCase : Kind::kCase, "", args);
  if (made && node.defresult == nullptr) made->args.emplace_back();
  return made;
}

Result<Expr> ExprConverter::TruthTest(const PgQuery__BooleanTest& node) {
  // The tests come in pairs, IS and IS NOT, for true, false and unknown.
  const int test = node.booltesttype - PG_QUERY__BOOL_TEST_TYPE__IS_TRUE;
  TM_ASSIGN(Expr differs, Make(Kind::kCall, "is distinct from", {&node.arg, 1}));
  differs.args.push_back(test < 4 ? Literal(test < 2 ? "true" : "false", Scalar::kBool)
                                  : Expr{.type = {Scalar::kBool}});
  return NotIf(test % 2 == 0, std::move(differs));
}

Result<Expr> ExprConverter::Subscript(const PgQuery__AIndirection& node) {
  const Node& step = *node.indirection[0];
  if (node.n_indirection == 1 && !TM_IS(step, A_INDICES) && TM_IS(*node.arg, COLUMN_REF)) {
    // (t).column is t.column.
    TM_ASSIGN(const Expr table, One(*node.arg));
    if (table.kind == Kind::kColumn && table.table.empty()) {
      if (TM_IS(step, A_STAR)) return Expr{.kind = Kind::kStar, .table = table.text};
      return Expr{.kind = Kind::kColumn, .text = step.string->sval, .table = table.text};
    }
  }
  if (node.n_indirection != 1 || !TM_IS(step, A_INDICES) || step.a_indices->is_slice != 0) {
    return Lacks("slices, fields or subscripts of more than one dimension");
  }
  return Make(Kind::kCall, "[]", std::array{node.arg, step.a_indices->uidx});
}

}  // namespace tidemark::sql
