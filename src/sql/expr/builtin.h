#pragma once

#include <array>
#include <span>
#include <string_view>

#include "sql/expr/expr.h"
#include "sql/value/size.h"

namespace tidemark::sql {

// One form of a function or an operator whose types are fixed.
struct Builtin {
  std::string_view name;
  Scalar result;
  std::array<Scalar, 3> parameters;  // Unused parameters are kUnknown.
  Function function;
  bool is_volatile = false;

  size_t arity() const {
    size_t count = 0;
    while (count < parameters.size() && parameters[count] != Scalar::kUnknown) ++count;
    return count;
  }
};

std::span<const Builtin> NumberBuiltins();
std::span<const Builtin> StringBuiltins();
std::span<const Builtin> TimeBuiltins();
std::span<const Builtin> JsonBuiltins();

// to_jsonb and jsonb_build_object, which take any types.
Result<Value> ToJsonb(const Call& in);
Result<Value> BuildJsonbObject(const Call& in);

// The form of `name` that fits `args` best, by PostgreSQL's preferences.
Result<const Builtin*> FindBuiltin(std::string_view name, std::span<const Expr> args);
Error NoSuchFunction(std::string_view name, std::span<const Expr> args);

}  // namespace tidemark::sql

// The body of a builtin, which sees its arguments as `in`.
#define TM_FN(expression) \
  [](const Call& in [[maybe_unused]]) -> Result<Value> { return (expression); }
