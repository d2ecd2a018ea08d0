#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sql/expr/expr.h"

namespace tidemark::sql {

// One bound call of an aggregate function, such as sum(price).
struct Aggregate {
  enum class Kind : uint8_t { kCount, kSum, kAvg, kMin, kMax, kBoolAnd, kBoolOr };

  static std::optional<Kind> Named(std::string_view name);
  // The type of the aggregate's result, or nothing if the aggregate does not take `argument`.
  static std::optional<DataType> ResultOf(Kind kind, DataType argument);

  Kind kind = Kind::kCount;
  Expr argument;
  bool distinct = false;
  DataType type;

  bool operator==(const Aggregate&) const = default;
};

// Computes one aggregate for one group. Every call must pass the same Aggregate.
class Accumulator {
 public:
  // `value` is not null.
  Status Add(const Aggregate& aggregate, Value value);
  Result<Value> Finish(const Aggregate& aggregate) const;
  size_t size_bytes() const { return value_.size_bytes(); }

 private:
  int64_t count_ = 0;
  // Integers are summed here, and move to `value_` when the sum would overflow.
  int64_t small_sum_ = 0;
  Value value_;
};

}  // namespace tidemark::sql
