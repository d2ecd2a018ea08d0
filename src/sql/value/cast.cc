#include "sql/value/cast.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "sql/sqlstate.h"
#include "sql/value/datetime.h"
#include "sql/value/jsonb.h"
#include "sql/value/numeric.h"
#include "sql/value/size.h"
#include "sql/value/text_form.h"

namespace tidemark::sql {
namespace {

using enum Scalar;
using enum CastContext;

bool IsDated(DataType type) { return type.IsBetween(kDate, kTimestampTz); }
bool IsTimestamp(DataType type) { return type.IsBetween(kTimestamp, kTimestampTz); }
bool IsFloat(DataType type) { return type.IsBetween(kFloat4, kFloat8); }

std::optional<CastContext> LeastContext(DataType from, DataType to) {
  if (from.is_unknown() || from.unmodified() == to.unmodified()) return kImplicit;
  if (from.array && to.array) return LeastContext(from.element(), to.element());
  if (to.is_string()) return from.is_string() ? kImplicit : kAssignment;
  if (from.is_string()) return kExplicit;
  if ((from.is_number() && to.is_number()) || (IsDated(from) && IsDated(to))) {
    return from.scalar < to.scalar ? kImplicit : kAssignment;
  }
  if (from.Is(kTime) && to.Is(kInterval)) return kImplicit;
  if (to.Is(kTime) && (IsTimestamp(from) || from.Is(kInterval))) return kAssignment;
  if ((from.Is(kInt4) && to.Is(kBool)) || (from.Is(kBool) && to.Is(kInt4))) return kExplicit;
  if (from.Is(kJsonb) && (to.is_number() || to.Is(kBool))) return kExplicit;
  return std::nullopt;
}

Result<Value> ToInteger(const Value& value, DataType from, Scalar to) {
  if (from.Is(kBool)) return Value(int64_t{value.boolean() ? 1 : 0});
  if (from.is_integer()) return CheckInteger(value.integer(), to);
  if (IsFloat(from)) {
    const double rounded = std::rint(value.real());
    if (!(rounded >= -0x1p63 && rounded < 0x1p63)) return OutOfRange(to);
    return CheckInteger(static_cast<int64_t>(rounded), to);
  }
  if (!numeric::IsFinite(value.text())) {
    return SqlError(sqlstate::kUnsupported, fmt::format("no integer is {}", value.text()));
  }
  TM_ASSIGN(const std::string whole, numeric::Round(value.text(), 0, numeric::Rounding::kHalfAway));
  const auto number = ParseNumber<int64_t>(whole);
  return number ? CheckInteger(*number, to) : OutOfRange(to);
}

Result<Value> ToFloat(const Value& value, DataType from, DataType to) {
  if (from.Is(kNumeric)) return ParseValue(value.text(), to);
  if (from.is_integer()) {
    return Value(to.Is(kFloat8) ? static_cast<double>(value.integer())
                                : static_cast<float>(value.integer()));
  }
  if (to.Is(kFloat8)) return value;
  const double narrow = static_cast<float>(value.real());
  if (std::isinf(narrow) != std::isinf(value.real()) || (narrow == 0) != (value.real() == 0)) {
    return OutOfRange(kFloat4);
  }
  return Value(narrow);
}

Result<Value> ToMoment(const Value& value, DataType from, DataType to) {
  if (from.Is(kInterval)) return Value(SplitDays(value.interval().micros).second);
  const int64_t moment = value.integer();
  if (IsInfinite(moment)) return to.Is(kTime) ? Value() : value;
  if (to.Is(kTime)) return Value(SplitDays(moment).second);
  if (to.Is(kDate)) return Value(SplitDays(moment).first);
  if (!from.Is(kDate)) return value;
  TM_ASSIGN(const int64_t midnight, MakeTimestamp(moment, 0));
  return Value(midnight);
}

Result<Value> Convert(const Value& value, DataType from, DataType to) {
  // A character(n) keeps its padding when it becomes a bytea.
  if (from.Is(kChar) && to.Is(kBytea)) return ParseValue(ToText(value, from), to);
  if (from.is_unknown() || from.is_string()) return ParseValue(value.text(), to);
  if (to.is_string()) {
    if (from.Is(kBool)) return Value(std::string_view(value.boolean() ? "true" : "false"));
    return ParseValue(ToText(value, from), to);
  }
  if (from.Is(kJsonb)) {
    const std::string_view kind = jsonb::TypeOf(value.text());
    if (kind == "boolean" && to.Is(kBool)) return Value(value.text() == "true");
    if (kind == "number" && to.is_number()) return Cast(value, {kNumeric}, to, kExplicit);
    return SqlError(sqlstate::kBadParameterValue,
                    fmt::format("cannot cast a JSON {} to {}", kind, to.ToString()));
  }
  if (to.is_integer()) return ToInteger(value, from, to.scalar);
  if (IsFloat(to)) return ToFloat(value, from, to);
  if (to.Is(kNumeric)) {
    if (from.is_integer()) return Value(std::to_string(value.integer()));
    if (std::isnan(value.real())) return Value(std::string_view("NaN"));
    return ParseValue(fmt::format("{:.{}g}", value.real(), from.Is(kFloat4) ? 6 : 15), to);
  }
  if (to.Is(kBool)) return Value(value.integer() != 0);
  if (to.Is(kInterval)) return Value(Interval{.micros = value.integer()});
  return ToMoment(value, from, to);
}

Result<Value> ApplyModifier(Value value, DataType type, CastContext context) {
  if (type.modifier < 0 || value.is_null()) return value;
  if (type.Is(kNumeric)) {
    TM_ASSIGN(std::string fitted, numeric::Fit(value.text(), type.precision(), type.scale()));
    return Value(std::move(fitted));
  }
  if (type.is_string()) {
    const std::string_view text = value.text();
    const size_t end = OffsetOfCharacter(text, type.length());
    if (end == text.size()) return value;
    if (context == kExplicit || text.find_first_not_of(' ', end) == std::string_view::npos) {
      return ParseValue(text.substr(0, end), type);
    }
    return SqlError(sqlstate::kStringTooLong,
                    fmt::format("\"{}\" is too long for {}", Abbreviate(text, 60), type.ToString()),
                    "shorten it, or use the type text");
  }
  const int64_t moment = value.integer();
  if (IsInfinite(moment)) return value;
  int64_t step = 1;
  for (int digits = type.modifier; digits < 6; ++digits) step *= 10;
  const int64_t rounded = (moment + (moment < 0 ? -step : step) / 2) / step * step;
  TM_TRY(MakeTimestamp(0, rounded));
  return Value(rounded);
}

}  // namespace

bool CanCast(DataType from, DataType to, CastContext context) {
  const auto least = LeastContext(from, to);
  return least && *least <= context;
}

bool IsFreeCast(DataType from, DataType to) {
  if (from == to) return true;
  if (to.modifier >= 0 || from.array != to.array) return false;
  from = from.element();
  to = to.element();
  if (from.scalar == to.scalar || (IsTimestamp(from) && IsTimestamp(to))) return true;
  if (from.is_string() && to.is_string()) return !to.Is(kChar);
  return from.scalar < to.scalar &&
         ((from.is_integer() && to.is_integer()) || (IsFloat(from) && IsFloat(to)));
}

std::optional<DataType> CommonType(DataType left, DataType right) {
  if (left == right) return left;
  if (left.is_unknown()) return right.unmodified();
  if (right.is_unknown()) return left.unmodified();
  if (left.scalar > right.scalar) std::swap(left, right);
  if (!CanCast(left, right, kImplicit)) return std::nullopt;
  return right.unmodified();
}

Result<Value> Cast(Value value, DataType from, DataType to, CastContext context) {
  if (value.is_null()) return value;
  if (from.array && to.array) {
    Value::Array elements;
    size_t bytes = 0;
    for (const Value& element : value.array()) {
      TM_ASSIGN(elements.emplace_back(), Cast(element, from.element(), to.element(), context));
      TM_TRY(CheckValueSize(bytes += SizeOf(elements.back(), to.element())));
    }
    return Value(std::move(elements));
  }
  if (from.unmodified() != to.unmodified()) {
    TM_ASSIGN(value, Convert(value, from, to));
  }
  if (!to.array) return ApplyModifier(std::move(value), to, context);
  return to.modifier < 0 ? value : Cast(std::move(value), to.unmodified(), to, context);
}

}  // namespace tidemark::sql
