#include <cmath>
#include <random>

#include "sql/expr/builtin.h"
#include "sql/sqlstate.h"
#include "sql/value/cast.h"
#include "sql/value/numeric.h"
#include "sql/value/text_form.h"

namespace tidemark::sql {
namespace {

using enum Scalar;
using enum numeric::Rounding;

Result<Value> Integer(char operation, int64_t left, int64_t right, Scalar type) {
  if ((operation == '/' || operation == '%') && right == 0) return numeric::DivisionByZero();
  int64_t result = 0;
  bool overflows = false;
  if (operation == '+') {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (operation == '-') {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (operation == '*' || (operation == '/' && right == -1)) {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (right != -1) {
    result = operation == '/' ? left / right : left % right;
  }
  return overflows ? OutOfRange(type) : CheckInteger(result, type);
}

// Refuses a result that has become infinite, or zero where `may_be_zero` is false.
Result<Value> CheckFloat(double result, const Call& in, bool may_be_zero = true) {
  const bool was_infinite = std::isinf(in[0].real()) || std::isinf(in[in.size() - 1].real());
  if (!was_infinite && (std::isinf(result) || (result == 0 && !may_be_zero))) {
    return OutOfRange(in.expr.type.scalar);
  }
  return Cast(Value(result), {kFloat8}, in.expr.type, CastContext::kAssignment);
}

template <char kOperation>
Result<Value> Arithmetic(const Call& in) {
  if (in.expr.type.is_integer()) {
    return Integer(kOperation, in[0].integer(), in[1].integer(), in.expr.type.scalar);
  }
  if (in.expr.type.Is(kNumeric)) {
    const std::string& left = in[0].text();
    const std::string& right = in[1].text();
    if (kOperation == '*') return ToValue(numeric::Multiply(left, right));
    if (kOperation == '/') return ToValue(numeric::Divide(left, right));
    if (kOperation == '%') return ToValue(numeric::Remainder(left, right));
    return ToValue(numeric::Add(left, kOperation == '-' ? numeric::Negate(right) : right));
  }
  const double left = in[0].real();
  const double right = in[1].real();
  if (kOperation == '*') return CheckFloat(left * right, in, left == 0 || right == 0);
  if (kOperation != '/') return CheckFloat(kOperation == '+' ? left + right : left - right, in);
  if (right == 0 && !std::isnan(left)) return numeric::DivisionByZero();
  return CheckFloat(left / right, in, left == 0);
}

Result<Value> Negate(const Call& in) {
  if (in.expr.type.is_integer()) return Integer('-', 0, in[0].integer(), in.expr.type.scalar);
  return in.expr.type.Is(kNumeric) ? Value(numeric::Negate(in[0].text())) : Value(-in[0].real());
}

Result<Value> Identity(const Call& in) { return in[0]; }

Result<Value> Abs(const Call& in) {
  const bool negative = in.expr.type.is_integer()   ? in[0].integer() < 0
                        : in.expr.type.Is(kNumeric) ? in[0].text()[0] == '-'
                                                    : std::signbit(in[0].real());
  return negative ? Negate(in) : in[0];
}

template <numeric::Rounding kRounding>
Result<Value> Round(const Call& in) {
  if (in.expr.type.Is(kNumeric)) {
    return ToValue(numeric::Round(in[0].text(), in.size() == 2 ? in[1].integer() : 0, kRounding));
  }
  const double value = in[0].real();
  if (kRounding == kHalfAway) return Value(std::rint(value));  // A float's half goes to even.
  if (kRounding == kTowardZero) return Value(std::trunc(value));
  return Value(kRounding == kDown ? std::floor(value) : std::ceil(value));
}

Result<Value> Raise(const Call& in) {
  const double base = in[0].real();
  const double exponent = in.size() == 2 ? in[1].real() : 0.5;
  if ((base < 0 && exponent != std::floor(exponent) && !std::isnan(exponent)) ||
      (base == 0 && exponent < 0)) {
    return SqlError(sqlstate::kBadPower, "this power or root is not a real number");
  }
  return CheckFloat(in.size() == 2 ? std::pow(base, exponent) : std::sqrt(base), in, base == 0);
}

Result<Value> Random(const Call& /*in*/) {
  thread_local std::mt19937_64 engine(std::random_device{}());
  return Value(static_cast<double>(engine() >> 11) * 0x1p-53);
}

std::vector<Builtin> MakeTable() {
  std::vector<Builtin> table{
      {"round", kNumeric, {kNumeric, kInt4}, Round<kHalfAway>},
      {"trunc", kNumeric, {kNumeric, kInt4}, Round<kTowardZero>},
      {"sqrt", kFloat8, {kFloat8}, Raise},
      {"power", kFloat8, {kFloat8, kFloat8}, Raise},
      {"^", kFloat8, {kFloat8, kFloat8}, Raise},
      {"random", kFloat8, {}, Random, true},
  };
  const auto add_arithmetic = [&](Scalar result, Scalar left, Scalar right) {
    table.insert(table.end(), {{"+", result, {left, right}, Arithmetic<'+'>},
                               {"-", result, {left, right}, Arithmetic<'-'>},
                               {"*", result, {left, right}, Arithmetic<'*'>},
                               {"/", result, {left, right}, Arithmetic<'/'>}});
  };
  for (const Scalar type : {kInt2, kInt4, kInt8, kNumeric, kFloat4, kFloat8}) {
    add_arithmetic(type, type, type);
    table.insert(
        table.end(),
        {{"-", type, {type}, Negate}, {"+", type, {type}, Identity}, {"abs", type, {type}, Abs}});
    if (type <= kNumeric) {
      table.insert(table.end(), {{"%", type, {type, type}, Arithmetic<'%'>},
                                 {"mod", type, {type, type}, Arithmetic<'%'>}});
    }
    if (type <= kInt8) {
      table.insert(table.end(),
                   {{"&", type, {type, type}, TM_FN(Value(in[0].integer() & in[1].integer()))},
                    {"|", type, {type, type}, TM_FN(Value(in[0].integer() | in[1].integer()))}});
    }
  }
  // Arithmetic on a real and any other type of number gives a double.
  add_arithmetic(kFloat8, kFloat4, kFloat8);
  add_arithmetic(kFloat8, kFloat8, kFloat4);
  for (const Scalar type : {kNumeric, kFloat8}) {
    table.insert(table.end(), {{"round", type, {type}, Round<kHalfAway>},
                               {"trunc", type, {type}, Round<kTowardZero>},
                               {"floor", type, {type}, Round<kDown>},
                               {"ceil", type, {type}, Round<kUp>},
                               {"ceiling", type, {type}, Round<kUp>}});
  }
  return table;
}

}  // namespace

std::span<const Builtin> NumberBuiltins() {
  static const std::vector<Builtin> table = MakeTable();
  return table;
}

}  // namespace tidemark::sql
