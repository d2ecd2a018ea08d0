#include "sql/expr/aggregate.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "sql/expr/builtin.h"
#include "sql/value/cast.h"
#include "sql/value/datetime.h"
#include "sql/value/numeric.h"
#include "sql/value/text_form.h"

namespace tidemark::sql {
namespace {

using enum Scalar;
using enum Aggregate::Kind;

Result<Value> Sum(const Value& total, const Value& value, DataType type) {
  if (total.is_null()) return value;
  if (type.Is(kNumeric)) return ToValue(numeric::Add(total.text(), value.text()));
  if (type.Is(kInterval)) {
    const auto [months, days, micros] = total.interval();
    const Interval& more = value.interval();
    return ToValue(MakeInterval(1.0L * months + more.months, 1.0L * days + more.days,
                                1.0L * micros + more.micros));
  }
  const double sum = total.real() + value.real();
  if (std::isinf(sum) && !std::isinf(total.real()) && !std::isinf(value.real())) {
    return OutOfRange(type.scalar);
  }
  return Cast(Value(sum), {kFloat8}, type, CastContext::kAssignment);
}

}  // namespace

std::optional<Aggregate::Kind> Aggregate::Named(std::string_view name) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"count", "sum", "avg", "min", "max", "bool_and", "bool_or"});
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Kind>(found - kNames.begin());
}

std::optional<DataType> Aggregate::ResultOf(Kind kind, DataType argument) {
  if (kind == kCount) return DataType{kInt8};
  if (kind == kMin || kind == kMax) return argument;
  if (kind == kBoolAnd || kind == kBoolOr) {
    return argument.Is(kBool) ? std::optional(argument) : std::nullopt;
  }
  if (kind == kSum && argument.IsBetween(kInt2, kInt4)) return DataType{kInt8};
  if (argument.is_integer()) return DataType{kNumeric};
  if (kind == kAvg && argument.Is(kFloat4)) return DataType{kFloat8};
  if (argument.is_number() || argument.Is(kInterval)) return argument.unmodified();
  return std::nullopt;
}

Status Accumulator::Add(const Aggregate& aggregate, Value value) {
  ++count_;
  if (aggregate.kind == kCount) return {};
  if (aggregate.kind != kSum && aggregate.kind != kAvg) {
    const int order = Compare(value, value_, aggregate.type);
    const bool least = aggregate.kind == kMin || aggregate.kind == kBoolAnd;
    if (value_.is_null() || (least ? order <= 0 : order >= 0)) value_ = std::move(value);
    return {};
  }
  if (!aggregate.argument.type.is_integer()) {
    TM_ASSIGN(value_, Sum(value_, value, aggregate.type));
  } else if (int64_t sum = 0; !__builtin_add_overflow(small_sum_, value.integer(), &sum)) {
    small_sum_ = sum;
  } else {
    const int64_t spilled = std::exchange(small_sum_, value.integer());
    TM_ASSIGN(value_, Sum(value_, Value(std::to_string(spilled)), {kNumeric}));
  }
  return {};
}

Result<Value> Accumulator::Finish(const Aggregate& aggregate) const {
  if (aggregate.kind == kCount) return Value(count_);
  if (count_ == 0 || (aggregate.kind != kSum && aggregate.kind != kAvg)) return value_;
  Value total = value_;
  if (aggregate.argument.type.is_integer()) {
    TM_ASSIGN(total, Sum(total, Value(std::to_string(small_sum_)), {kNumeric}));
    TM_ASSIGN(total, Cast(total, {kNumeric}, aggregate.type, CastContext::kAssignment));
  }
  if (aggregate.kind == kSum) return total;
  if (aggregate.type.Is(kNumeric)) {
    return ToValue(numeric::Divide(total.text(), std::to_string(count_)));
  }
  if (aggregate.type.Is(kFloat8)) return Value(total.real() / static_cast<double>(count_));
  const auto [months, days, micros] = total.interval();
  const long double count = count_;
  return ToValue(MakeInterval(months / count, days / count, micros / count));
}

}  // namespace tidemark::sql
