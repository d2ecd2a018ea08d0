#include "sql/expr/binder.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "sql/expr/builtin.h"
#include "sql/sqlstate.h"
#include "sql/value/text_form.h"

namespace tidemark::sql {
namespace {

using Kind = Expr::Kind;
using Parsed = ast::Expr::Kind;

constexpr DataType kBoolType{Scalar::kBool};
constexpr size_t kAggregatesMax = 2000;

template <CastContext kContext>
Result<Value> CastCall(const Call& in) {
  return Cast(in[0], in.expr.args[0].type, in.expr.type, kContext);
}

Result<Value> MakeArray(const Call& in) {
  Value::Array elements;
  size_t bytes = 0;
  for (const Value* element : in.args) {
    TM_TRY(CheckValueSize(bytes += element->size_bytes()));
    elements.push_back(*element);
  }
  return Value(std::move(elements));
}

}  // namespace

Result<Expr> Binder::Bind(const ast::Expr& parsed) {
  if (environment_.stop.stop_requested()) return Stopped();
  if (parsed.kind < Parsed::kCast) {
    TM_ASSIGN(Expr leaf, Leaf(parsed));
    TM_TRY(ChargeConstant(leaf));
    return leaf;
  }
  if (const auto kind = Aggregate::Named(parsed.text)) return AggregateCall(parsed, *kind);
  if (parsed.distinct) return SqlError(sqlstate::kSyntaxError, "DISTINCT is for aggregates");
  // The type that an array is cast to is also that of its elements, however they are written.
  const bool typed_array =
      parsed.kind == Parsed::kCast && parsed.type.array && parsed.args[0].kind == Parsed::kArray;
  std::vector<Expr> args;
  for (const ast::Expr& arg : typed_array ? parsed.args[0].args : parsed.args) {
    TM_ASSIGN(args.emplace_back(), Bind(arg));
  }
  if (!typed_array) {
    TM_ASSIGN(Expr combined, Combine(parsed, std::move(args)));
    return Fold(std::move(combined));
  }
  for (Expr& arg : args) {
    if (arg.type.array) return NoDimensions();
    TM_ASSIGN(arg, Coerce(std::move(arg), parsed.type.element(), CastContext::kExplicit, ""));
  }
  return Fold({Kind::kCall, parsed.type, std::move(args), {}, 0, MakeArray, true});
}

Result<Expr> Binder::BindAs(const ast::Expr& parsed, DataType type, std::string_view what) {
  TM_ASSIGN(Expr expr, Bind(parsed));
  return Coerce(std::move(expr), type, CastContext::kAssignment, what);
}

Result<Expr> Binder::BindCondition(const std::optional<ast::Expr>& parsed, std::string_view what) {
  if (parsed) return BindAs(*parsed, kBoolType, what);
  return Expr{.type = kBoolType, .constant = Value(true)};
}

Expr Binder::BindColumn(size_t slot) {
  scope_[slot].used = true;
  return {.kind = Kind::kColumn, .type = scope_[slot].type, .slot = slot};
}

Result<Expr> Binder::Coerce(Expr expr, DataType type, CastContext context, std::string_view what) {
  if (!CanCast(expr.type, type, context)) {
    if (context == CastContext::kExplicit) {
      return SqlError(sqlstate::kCannotCast,
                      fmt::format("cannot cast {} to {}", expr.type.ToString(), type.ToString()));
    }
    return SqlError(sqlstate::kTypeMismatch,
                    fmt::format("{} takes {}, not {}", what, type.ToString(), expr.type.ToString()),
                    "cast the value");
  }
  if (expr.kind == Kind::kParameter && expr.type.is_unknown()) {
    DataType& inferred = environment_.parameters.types[expr.slot];
    if (inferred.is_unknown()) inferred = type.unmodified();
    expr.type = inferred;
    return Coerce(std::move(expr), type, context, what);
  }
  if (expr.is_constant() && expr.type.is_unknown()) {
    const size_t text_bytes = SizeOf(expr.constant, expr.type);
    TM_ASSIGN(expr.constant, Cast(std::move(expr.constant), expr.type, type, context));
    expr.type = type;
    TM_TRY(ChargeConstant(expr, text_bytes));
  } else if (!IsFreeCast(expr.type, type)) {
    Expr cast{.kind = Kind::kCall,
              .type = type,
              .function = context == CastContext::kExplicit ? CastCall<CastContext::kExplicit>
                                                            : CastCall<CastContext::kAssignment>};
    cast.args.push_back(std::move(expr));
    return Fold(std::move(cast));
  } else if (expr.kind >= Kind::kCall && expr.type != type) {
    // A call reads its own type, and GROUP BY looks for equal nodes. So leave the call unchanged,
    // and put the new type on a node around it.
    Expr same{Kind::kCoalesce, type};
    same.args.push_back(std::move(expr));
    return same;
  }
  expr.type = type;
  return expr;
}

Result<DataType> Binder::Unify(const std::vector<Expr*>& exprs, std::string_view what) {
  DataType common;
  for (const Expr* expr : exprs) {
    const auto wider = expr == exprs.front() ? expr->type : CommonType(common, expr->type);
    if (!wider) {
      return SqlError(
          sqlstate::kTypeMismatch,
          fmt::format("{} cannot mix {} and {}", what, common.ToString(), expr->type.ToString()),
          "cast one of them");
    }
    common = *wider;
  }
  if (common.is_unknown()) common = {Scalar::kText};
  for (Expr* expr : exprs) {
    TM_ASSIGN(*expr, Coerce(std::move(*expr), common, CastContext::kImplicit, what));
  }
  return common;
}

Result<DataType> Binder::UnifyAll(std::span<Expr> exprs, std::string_view what) {
  std::vector<Expr*> all;
  for (Expr& expr : exprs) all.push_back(&expr);
  return Unify(all, what);
}

// Evaluates an expression whose arguments are all constant. If that fails, the expression stays as
// it is, since a CASE may never reach it when the statement runs.
Result<Expr> Binder::Fold(Expr expr) {
  if (expr.kind < Kind::kCall || expr.is_volatile ||
      !std::ranges::all_of(expr.args, &Expr::is_constant)) {
    return expr;
  }
  auto value = Evaluate(expr, {{}, environment_.stop});
  if (!value) return expr;
  size_t replaced_bytes = 0;
  for (const Expr& arg : expr.args) replaced_bytes += SizeOf(arg.constant, arg.type);
  Expr folded{.type = expr.type, .constant = *std::move(value)};
  TM_TRY(ChargeConstant(folded, replaced_bytes));
  return folded;
}

Status Binder::ChargeConstant(const Expr& constant, size_t replaced_bytes) {
  const size_t bytes = SizeOf(constant.constant, constant.type);
  return CheckHeldSize(environment_.constant_bytes += bytes - std::min(bytes, replaced_bytes));
}

Result<Expr> Binder::Leaf(const ast::Expr& parsed) {
  Expr expr{.type = parsed.type};
  if (parsed.kind == Parsed::kColumn) return Column(parsed);
  if (parsed.kind == Parsed::kStar || parsed.kind == Parsed::kDefault) {
    return SqlError(sqlstate::kSyntaxError, "* and DEFAULT cannot be part of an expression");
  }
  if (parsed.kind == Parsed::kLiteral) {
    TM_ASSIGN(expr.constant, ParseValue(parsed.text, parsed.type));
  }
  if (parsed.kind != Parsed::kParameter) return expr;

  auto& [types, values] = environment_.parameters;
  const size_t index = parsed.number - 1;
  if (!values) {
    types.resize(std::max(types.size(), index + 1));
    return Expr{.kind = Kind::kParameter, .type = types[index], .slot = index};
  }
  if (index < values->size()) return Expr{.type = types[index], .constant = (*values)[index]};
  return SqlError(sqlstate::kUnknownParameter,
                  fmt::format("no value was given for ${}", parsed.number));
}

Result<Expr> Binder::Column(const ast::Expr& parsed) {
  std::vector<std::string_view> names;
  for (size_t slot = 0; slot < scope_.size(); ++slot) {
    if (!parsed.table.empty() && parsed.table != scope_[slot].table) continue;
    if (scope_[slot].name == parsed.text) return BindColumn(slot);
    names.push_back(scope_[slot].name);
  }
  if (names.empty() && !parsed.table.empty()) {
    return SqlError(sqlstate::kUnknownTable,
                    fmt::format("the statement reads no table \"{}\"", parsed.table));
  }
  return NoSuchColumn(parsed.text, names);
}

Result<Expr> Binder::AggregateCall(const ast::Expr& parsed, Aggregate::Kind kind) {
  if (!allows_aggregates_) {
    return SqlError(sqlstate::kGroupingError, fmt::format("{} is not allowed here", parsed.text),
                    "an aggregate belongs in the outputs, HAVING or ORDER BY of a SELECT");
  }
  std::vector<Expr> args;
  allows_aggregates_ = false;
  for (const ast::Expr& arg : parsed.args) {
    const bool counts_rows = kind == Aggregate::Kind::kCount && arg.kind == Parsed::kStar;
    TM_ASSIGN(args.emplace_back(), counts_rows ? BindCondition({}, "") : Bind(arg));
  }
  allows_aggregates_ = true;
  if (args.size() != 1) return NoSuchFunction(parsed.text, args);
  TM_ASSIGN(const DataType argument, UnifyAll(args, parsed.text));
  const auto type = Aggregate::ResultOf(kind, argument);
  if (!type) return NoSuchFunction(parsed.text, args);

  Aggregate aggregate{kind, std::move(args[0]), parsed.distinct, *type};
  const size_t index = std::ranges::find(aggregates_, aggregate) - aggregates_.begin();
  if (index == kAggregatesMax) {
    return SqlError(sqlstate::kTooComplex,
                    fmt::format("a query has at most {} aggregates", kAggregatesMax), "divide it");
  }
  if (index == aggregates_.size()) aggregates_.push_back(std::move(aggregate));
  return Expr{.kind = Kind::kColumn, .type = *type, .slot = scope_.size() + index};
}

Result<Expr> Binder::Combine(const ast::Expr& parsed, std::vector<Expr> args) {
  switch (parsed.kind) {
    case Parsed::kCast:
      return Coerce(std::move(args[0]), parsed.type, CastContext::kExplicit, "");
    case Parsed::kAny:
    case Parsed::kAll:
      return Quantified(parsed.kind == Parsed::kAny ? Kind::kAny : Kind::kAll, parsed.text,
                        std::move(args));
    case Parsed::kIn: {
      TM_TRY(UnifyAll(args, "IN"));
      if (args[0].type.array) return Lacks("IN over arrays", "use = and OR");
      std::vector<Expr> operands(2);
      operands[0] = std::move(args[0]);
      args.erase(args.begin());
      TM_ASSIGN(operands[1], Array(std::move(args)));
      return Quantified(Kind::kAny, "=", std::move(operands));
    }
    case Parsed::kArray:
      return Array(std::move(args));
    case Parsed::kAnd:
    case Parsed::kOr:
      for (Expr& term : args) {
        TM_ASSIGN(term, Coerce(std::move(term), kBoolType, CastContext::kImplicit, "AND or OR"));
      }
      return Expr{parsed.kind == Parsed::kAnd ? Kind::kAnd : Kind::kOr, kBoolType, std::move(args)};
    case Parsed::kCase:
    case Parsed::kSimpleCase:
      return Case(parsed.kind == Parsed::kSimpleCase, std::move(args));
    default:
      return AnyCall(parsed.text, std::move(args));
  }
}

Result<Expr> Binder::Array(std::vector<Expr> elements) {
  if (elements.empty()) {
    return SqlError(sqlstate::kTypeMismatch, "an empty array has no type", "write ARRAY[]::int[]");
  }
  TM_ASSIGN(DataType type, UnifyAll(elements, "ARRAY"));
  if (type.array) return NoDimensions();
  type.array = true;
  return Fold({Kind::kCall, type, std::move(elements), {}, 0, MakeArray, true});
}

Result<Expr> Binder::Quantified(Kind kind, std::string_view name, std::vector<Expr> args) {
  const uint8_t accepts = OutcomesOf(name);
  if (accepts == 0) return Lacks("ANY or ALL with an operator that is no comparison");
  auto common = CommonType(args[0].type, args[1].type.element());
  if (!common || common->array || (!args[1].type.array && !args[1].type.is_unknown())) {
    return NoSuchFunction(name, args);
  }
  if (common->is_unknown()) common = {Scalar::kText};
  for (const size_t side : {0, 1}) {
    const DataType type{common->scalar, side == 1};
    TM_ASSIGN(args[side], Coerce(std::move(args[side]), type, CastContext::kImplicit, name));
  }
  if (args[1].is_constant() && !args[1].constant.is_null()) {
    Value::Array sorted = args[1].constant.array();
    std::ranges::sort(sorted,
                      [&](const Value& a, const Value& b) { return Compare(a, b, *common) < 0; });
    args[1].constant = Value(std::move(sorted));
  }
  return Expr{.kind = kind, .type = kBoolType, .args = std::move(args), .accepts = accepts};
}

Result<Expr> Binder::Case(bool simple, std::vector<Expr> args) {
  std::vector<Expr*> tests;
  std::vector<Expr*> results{&args.back()};
  if (simple) tests.push_back(args.data());
  for (size_t when = tests.size(); when + 1 < args.size(); when += 2) {
    if (!simple) {
      TM_ASSIGN(args[when],
                Coerce(std::move(args[when]), kBoolType, CastContext::kImplicit, "WHEN"));
    }
    tests.push_back(&args[when]);
    results.push_back(&args[when + 1]);
  }
  TM_TRY(Unify(tests, "WHEN"));
  TM_ASSIGN(const DataType type, Unify(results, "CASE"));
  return Expr{simple ? Kind::kSimpleCase : Kind::kCase, type, std::move(args)};
}

Error NoSuchColumn(std::string_view name, const std::vector<std::string_view>& columns) {
  const auto meant = NearMiss(name, columns);
  return SqlError(sqlstate::kUnknownColumn,
                  fmt::format("the column \"{}\" does not exist", Abbreviate(name, 100)),
                  meant ? fmt::format("did you mean \"{}\"?", *meant)
                        : "SHOW COLUMNS FROM t lists them; a string goes in single quotes");
}

}  // namespace tidemark::sql
