#pragma once

#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/timestamp.h"
#include "sql/ast.h"
#include "sql/expr/aggregate.h"
#include "sql/value/cast.h"

namespace tidemark::sql {

// The types and the values of a statement's $1, $2 and so on.
struct Parameters {
  // While a statement is being described, binding adds to these types, and infers the unknown ones.
  std::vector<DataType> types;
  std::optional<Values> values;  // Nothing while the statement is being described.
};

// What all the expressions of a statement share.
struct Environment {
  Timestamp now;
  std::function<Result<std::string>(std::string_view name)> setting;
  Parameters parameters;
  std::stop_token stop;
  size_t constant_bytes = 0;  // The size of the constants that binding has made so far.
};

// A column that an expression may name.
struct ScopeColumn {
  std::string table;
  std::string name;
  DataType type;
  bool hidden = false;  // Whether * leaves the column out.
  bool used = false;
};

// Turns parsed expressions into ones that can be evaluated, with one slot for each column of the
// scope. Parts that depend on no row are evaluated at once. The environment must outlive the
// binder. For one thread.
class Binder {
 public:
  explicit Binder(Environment& environment, std::vector<ScopeColumn> scope = {})
      : environment_(environment), scope_(std::move(scope)) {}

  // A literal's or a parameter's type may still be unknown.
  Result<Expr> Bind(const ast::Expr& parsed);
  // Binds and converts to `type`. `what` names the expression's place in the statement, for an
  // error.
  Result<Expr> BindAs(const ast::Expr& parsed, DataType type, std::string_view what);
  // An absent condition is true.
  Result<Expr> BindCondition(const std::optional<ast::Expr>& parsed, std::string_view what);
  Expr BindColumn(size_t slot);

  Result<Expr> Coerce(Expr expr, DataType type, CastContext context, std::string_view what);
  // Gives all of `exprs` one type, which is text if nothing says otherwise.
  Result<DataType> Unify(const std::vector<Expr*>& exprs, std::string_view what);

  // From now on an aggregate is allowed. Its result is read from a slot after those of the scope.
  void AllowAggregates() { allows_aggregates_ = true; }
  const std::vector<Aggregate>& aggregates() const { return aggregates_; }
  const std::vector<ScopeColumn>& scope() const { return scope_; }

 private:
  Result<Expr> Fold(Expr expr);
  // Charges a new constant to the statement's limit, less the `replaced_bytes` of the constants
  // that it replaces.
  Status ChargeConstant(const Expr& constant, size_t replaced_bytes = 0);
  Result<Expr> Leaf(const ast::Expr& parsed);
  Result<Expr> Column(const ast::Expr& parsed);
  Result<Expr> AggregateCall(const ast::Expr& parsed, Aggregate::Kind kind);
  Result<Expr> Combine(const ast::Expr& parsed, std::vector<Expr> args);
  Result<Expr> Array(std::vector<Expr> elements);
  Result<Expr> Quantified(Expr::Kind kind, std::string_view name, std::vector<Expr> args);
  Result<Expr> Case(bool simple, std::vector<Expr> args);
  Result<DataType> UnifyAll(std::span<Expr> exprs, std::string_view what);

  // These are in calls.cc.
  Result<Expr> AnyCall(const std::string& name, std::vector<Expr> args);
  Result<Expr> Comparison(std::string_view name, std::vector<Expr> args);
  Result<Expr> Concatenation(std::vector<Expr> args);
  Result<Expr> FixedCall(std::string_view name, std::vector<Expr> args);
  Result<std::optional<Expr>> StableCall(std::string_view name, std::span<const Expr> args);

  Environment& environment_;
  std::vector<ScopeColumn> scope_;
  bool allows_aggregates_ = false;
  std::vector<Aggregate> aggregates_;
};

// The outcomes that a comparison operator accepts. Zero for any other name.
uint8_t OutcomesOf(std::string_view name);
Error NoSuchColumn(std::string_view name, const std::vector<std::string_view>& columns);

}  // namespace tidemark::sql
