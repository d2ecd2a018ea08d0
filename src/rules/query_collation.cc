#include "rules/query_collation.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>

#include "sql/sqlstate.h"

namespace tidemark {
namespace {

class Collator {
 public:
  // The collation of an expression's result, if a column or COLLATE gives it one.
  struct Derived {
    std::optional<Collation> collation;
    bool is_explicit = false;
  };

  Collator(sql::Binder& binder, std::span<const Column> columns, Collation by_default)
      : binder_(binder), columns_(columns), by_default_(by_default) {}

  Result<Derived> Apply(sql::ast::Expr& expr) {
    if (expr.kind == Kind::kColumn) {
      TM_ASSIGN(const sql::Expr bound, binder_.Bind(expr));
      return Derived{columns_[bound.slot].collation};
    }
    Derived inputs;
    for (Expr& arg : expr.args) {
      TM_ASSIGN(const Derived own, Apply(arg));
      inputs = Merged(inputs, own);
    }
    if (Calls(expr, {sql::ast::kCollateC})) {
      expr = Expr(std::move(expr.args.front()));
      return Derived{Collation{Order::kBytewise, Casing::kAscii}, true};
    }
    TM_TRY(Fit(expr, inputs.collation.value_or(by_default_)));
    return inputs.collation && IsString(expr) ? inputs : Derived{};
  }

 private:
  using Expr = sql::ast::Expr;
  using Kind = Expr::Kind;
  using Order = Collation::Order;
  using Casing = Collation::Casing;

  // Where PostgreSQL would pick one of two collations, the result has the restrictions of both.
  static Derived Merged(const Derived& left, const Derived& right) {
    if (left.is_explicit || !right.collation) return left;
    if (right.is_explicit || !left.collation) return right;
    const Collation one = *left.collation;
    const Collation other = *right.collation;
    return {Collation{std::max(one.order, other.order),
                      one.casing == other.casing ? one.casing : Casing::kLinguistic}};
  }

  static bool Calls(const Expr& expr, std::initializer_list<std::string_view> names) {
    return (expr.kind == Kind::kCall || expr.kind == Kind::kAny || expr.kind == Kind::kAll) &&
           std::ranges::count(names, expr.text) != 0;
  }

  static Error Refusal(std::string_view what) {
    return SqlError(sqlstate::kUnsupported,
                    fmt::format("it {} by a collation that only PostgreSQL has", what),
                    R"(write COLLATE "C" after the column, which goes by bytes and ASCII letters)");
  }

  // Returns false for an expression that does not bind. A later binding reports the error.
  bool IsString(const Expr& expr) {
    const auto bound = binder_.Bind(expr);
    return bound && (sql::DataType{bound->type.scalar}.is_string() || bound->type.is_unknown());
  }

  Status Fit(Expr& expr, Collation collation) {
    const auto takes_strings = [&] {
      return std::ranges::all_of(expr.args, [this](const Expr& arg) { return IsString(arg); });
    };
    if (collation.order != Order::kBytewise &&
        Calls(expr, {"<", "<=", ">", ">=", "least", "greatest"}) && takes_strings()) {
      return Refusal("orders strings");
    }
    if (collation.order == Order::kNondeterministic &&
        (expr.kind == Kind::kIn || expr.kind == Kind::kSimpleCase ||
         Calls(expr, {"=", "<>", "is distinct from", "nullif", "~~", "!~~", "~~*", "!~~*",
                      "position", "strpos", "starts_with", "replace"})) &&
        IsString(expr.args.front())) {
      return Refusal("compares strings");
    }
    if (collation.casing == Casing::kUnicode || !Calls(expr, {"lower", "upper", "~~*", "!~~*"})) {
      return {};
    }
    if (collation.casing == Casing::kLinguistic || expr.kind != Kind::kCall) {
      return Refusal("changes the case of letters");
    }
    if (!expr.text.ends_with('*')) {
      expr.text += " c";
      return {};
    }
    expr.text.pop_back();
    for (Expr& arg : expr.args) arg = Expr{Kind::kCall, "lower c", {arg}};
    return {};
  }

  sql::Binder& binder_;
  const std::span<const Column> columns_;
  const Collation by_default_;
};

}  // namespace

Status ApplyCollations(sql::ast::Expr& expr, sql::Binder& binder, std::span<const Column> columns,
                       Collation by_default) {
  TM_TRY(Collator(binder, columns, by_default).Apply(expr));
  return {};
}

}  // namespace tidemark
