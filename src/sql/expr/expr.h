#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <vector>

#include "sql/value/value.h"

namespace tidemark::sql {

struct Expr;

// The row that an expression is evaluated against, and the memory that the evaluation holds.
struct Frame {
  // Counts a result that is kept while others are computed. Fails once the total passes
  // kHeldBytesMax.
  Status Hold(const Value& value, DataType type);

  std::span<const Value> slots;
  const std::stop_token& stop;
  size_t held_bytes = 0;
};

// The evaluated arguments of one call.
struct Call {
  const Value& operator[](size_t index) const { return *args[index]; }
  size_t size() const { return args.size(); }

  std::span<const Value* const> args;
  const Expr& expr;
  const std::stop_token& stop;
};

using Function = Result<Value> (*)(const Call& call);

// The outcomes that a comparison accepts, as bits.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4 };

// An expression whose names and types are resolved. Evaluating does not change it, so threads may
// share it.
struct Expr {
  enum class Kind : uint8_t {
    kConstant,
    kParameter,  // Occurs only while a statement is being described, and is never evaluated.
    kColumn,
    kCall,
    kCompare,
    kAny,  // Compares the first argument with each element of the second.
    kAll,
    kAnd,
    kOr,
    kCoalesce,
    kCase,  // As in ast::Expr.
    kSimpleCase,
  };

  Kind kind = Kind::kConstant;
  DataType type;
  std::vector<Expr> args;
  Value constant;   // A constant array under kAny is sorted.
  size_t slot = 0;  // The index of a column or a parameter.
  Function function = nullptr;
  bool takes_nulls = false;  // If false, a null argument makes the call null.
  bool is_volatile = false;
  uint8_t accepts = 0;

  bool operator==(const Expr&) const = default;
  bool is_constant() const { return kind == Kind::kConstant; }
};

Result<Value> Evaluate(const Expr& expr, const Frame& frame);
// Whether a condition is true, and not false or null.
Result<bool> Holds(const Expr& condition, const Frame& frame);
bool IsVolatile(const Expr& expr);

}  // namespace tidemark::sql
