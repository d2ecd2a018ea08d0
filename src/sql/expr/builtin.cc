#include "sql/expr/builtin.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "base/text.h"
#include "sql/ast.h"
#include "sql/sqlstate.h"
#include "sql/value/cast.h"

namespace tidemark::sql {
namespace {

using Catalog = std::multimap<std::string_view, const Builtin*>;

const Catalog& AllBuiltins() {
  static const Catalog catalog = [] {
    Catalog all;
    for (const auto group : {NumberBuiltins(), StringBuiltins(), TimeBuiltins(), JsonBuiltins()}) {
      for (const Builtin& builtin : group) all.emplace(builtin.name, &builtin);
    }
    return all;
  }();
  return catalog;
}

bool IsOperator(std::string_view name) { return name.find_first_of(ast::kOperatorCharacters) == 0; }

// How well a builtin fits a call's arguments. Higher is better: exact matches count first, then the
// preferred types, then the least widening.
using Fit = std::tuple<int, int, int>;

std::optional<Fit> FitOf(const Builtin& builtin, std::span<const Expr> args) {
  using enum Scalar;
  if (builtin.arity() != args.size()) return std::nullopt;
  auto [exact, preferred, nearness] = Fit{};
  for (size_t index = 0; index < args.size(); ++index) {
    const DataType given = args[index].type;
    const Scalar wanted = builtin.parameters[index];
    if (!CanCast(given, {wanted}, CastContext::kImplicit)) return std::nullopt;
    // An operator's unknown operand is first taken to be like the other one.
    const bool like_other = given.is_unknown() && args.size() == 2 && IsOperator(builtin.name) &&
                            args[1 - index].type.Is(wanted);
    if (given.Is(wanted) || like_other) {
      ++exact;
    } else if (wanted == kText || wanted == kFloat8 || wanted == kTimestampTz) {
      preferred += wanted == kText ? 2 : 1;
    }
    if (!given.is_unknown()) nearness -= static_cast<int>(wanted);
  }
  return Fit{exact, preferred, nearness};
}

}  // namespace

Result<const Builtin*> FindBuiltin(std::string_view name, std::span<const Expr> args) {
  const Builtin* best = nullptr;
  std::optional<Fit> best_fit;
  for (auto [form, end] = AllBuiltins().equal_range(name); form != end; ++form) {
    if (const auto fit = FitOf(*form->second, args); fit > best_fit) {
      best = form->second;
      best_fit = fit;
    }
  }
  if (best == nullptr) return NoSuchFunction(name, args);
  // Refuse operands that all lack a type: $1 / $2 would be taken for floats, whatever the client
  // meant.
  if (IsOperator(name) && AllBuiltins().count(name) > 1 && best->parameters[0] != Scalar::kText &&
      std::ranges::all_of(args, &DataType::is_unknown, &Expr::type)) {
    return SqlError(sqlstate::kUnknownFunction,
                    fmt::format("the operands of {} have no type", name),
                    "cast one of them, as in $1::int");
  }
  return best;
}

Error NoSuchFunction(std::string_view name, std::span<const Expr> args) {
  std::vector<std::string> types;
  for (const Expr& arg : args) types.push_back(arg.type.unmodified().ToString());
  std::vector<std::string_view> names;
  for (const auto& [known, builtin] : AllBuiltins()) names.push_back(known);
  const auto meant = IsOperator(name) ? std::nullopt : NearMiss(name, names);
  return SqlError(
      sqlstate::kUnknownFunction,
      fmt::format("the store has no {} {}({})", IsOperator(name) ? "operator" : "function",
                  Abbreviate(name, 60), Abbreviate(Join(types, ", "), 200)),
      meant && meant != name ? fmt::format("did you mean {}?", *meant)
                             : "cast the arguments, or see docs/reference/sql.md for what it has");
}

}  // namespace tidemark::sql
