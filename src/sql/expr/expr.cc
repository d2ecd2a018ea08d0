#include "sql/expr/expr.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "sql/value/size.h"

namespace tidemark::sql {
namespace {

using Kind = Expr::Kind;

// As Evaluate, without a copy of a column or a constant.
Result<const Value*> Borrow(const Expr& expr, Frame& frame, Value& scratch) {
  if (expr.kind == Kind::kConstant) return &expr.constant;
  if (expr.kind == Kind::kColumn) return &frame.slots[expr.slot];
  TM_ASSIGN(scratch, Evaluate(expr, frame));
  TM_TRY(frame.Hold(scratch, expr.type));
  return &scratch;
}

bool Accepts(const Expr& comparison, const Value& left, const Value& right) {
  const int order = Compare(left, right, comparison.args[0].type);
  return (comparison.accepts & (order < 0 ? kLess : order == 0 ? kEqual : kGreater)) != 0;
}

Value EvaluateAnyAll(const Expr& expr, const Value& value, const Value& array) {
  if (array.is_null()) return {};
  const Value::Array& elements = array.array();
  const bool decisive = expr.kind == Kind::kAny;
  if (elements.empty()) return Value(!decisive);
  if (value.is_null()) return {};
  if (decisive && expr.accepts == kEqual && expr.args[1].is_constant()) {
    const auto less = [&](const Value& a, const Value& b) {
      return Compare(a, b, expr.args[0].type) < 0;
    };
    if (std::ranges::binary_search(elements, value, less)) return Value(true);
    return elements.back().is_null() ? Value() : Value(false);
  }
  Value result(!decisive);
  for (const Value& element : elements) {
    if (element.is_null()) {
      result = {};
    } else if (Accepts(expr, value, element) == decisive) {
      return Value(decisive);
    }
  }
  return result;
}

// Evaluates the kinds of expression that need all their arguments.
Result<Value> Apply(const Expr& expr, Frame frame) {
  if (frame.stop.stop_requested()) return Stopped();
  absl::InlinedVector<Value, 3> scratch(expr.args.size());
  absl::InlinedVector<const Value*, 3> args(expr.args.size());
  bool has_null = false;
  for (size_t index = 0; index < args.size(); ++index) {
    TM_ASSIGN(args[index], Borrow(expr.args[index], frame, scratch[index]));
    has_null |= args[index]->is_null();
  }
  if (expr.kind == Kind::kAny || expr.kind == Kind::kAll)
    return EvaluateAnyAll(expr, *args[0], *args[1]);
  if (has_null && !expr.takes_nulls) return Value();
  if (expr.kind == Kind::kCompare) return Value(Accepts(expr, *args[0], *args[1]));
  Result<Value> result = expr.function({{args.data(), args.size()}, expr, frame.stop});
  if (result) TM_TRY(CheckValueSize(SizeOf(*result, expr.type)));
  return result;
}

Result<Value> EvaluateAndOr(const Expr& expr, const Frame& frame) {
  const bool decisive = expr.kind == Kind::kOr;
  Value result(!decisive);
  for (const Expr& term : expr.args) {
    TM_ASSIGN(Value value, Evaluate(term, frame));
    if (value.is_null()) {
      result = {};
    } else if (value.boolean() == decisive) {
      return value;
    }
  }
  return result;
}

Result<Value> EvaluateCase(const Expr& expr, Frame frame) {
  const bool simple = expr.kind == Kind::kSimpleCase;
  Value subject(true);
  if (simple) {
    TM_ASSIGN(subject, Evaluate(expr.args[0], frame));
    TM_TRY(frame.Hold(subject, expr.args[0].type));
  }
  for (size_t when = simple ? 1 : 0; when + 1 < expr.args.size(); when += 2) {
    if (frame.stop.stop_requested()) return Stopped();
    TM_ASSIGN(const Value value, Evaluate(expr.args[when], frame));
    if (!value.is_null() && Compare(subject, value, expr.args[when].type) == 0) {
      TM_TRY(frame.Hold(value, expr.args[when].type));
      return Evaluate(expr.args[when + 1], frame);
    }
  }
  return Evaluate(expr.args.back(), frame);
}

}  // namespace

Status Frame::Hold(const Value& value, DataType type) {
  return CheckHeldSize(held_bytes += SizeOf(value, type));
}

Result<Value> Evaluate(const Expr& expr, const Frame& frame) {
  TM_CHECK(expr.kind != Kind::kParameter);
  switch (expr.kind) {
    case Kind::kConstant:
      return expr.constant;
    case Kind::kColumn:
      return frame.slots[expr.slot];
    case Kind::kAnd:
    case Kind::kOr:
      return EvaluateAndOr(expr, frame);
    case Kind::kCoalesce:
      for (const Expr& candidate : expr.args) {
        if (auto value = Evaluate(candidate, frame); !value || !value->is_null()) return value;
      }
      return Value();
    case Kind::kCase:
    case Kind::kSimpleCase:
      return EvaluateCase(expr, frame);
    default:
      return Apply(expr, frame);
  }
}

Result<bool> Holds(const Expr& condition, const Frame& frame) {
  TM_ASSIGN(const Value value, Evaluate(condition, frame));
  return value.is_true();
}

bool IsVolatile(const Expr& expr) {
  return expr.is_volatile || std::ranges::any_of(expr.args, IsVolatile);
}

}  // namespace tidemark::sql
