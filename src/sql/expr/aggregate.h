#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sql/expr/expr.h"

namespace tidemark::sql {

struct Aggregate {
  enum class Kind : uint8_t { kCount, kSum, kAvg, kMin, kMax, kBoolAnd, kBoolOr };

  static std::optional<Kind> Named(std::string_view name);
  // Nothing if it does not take that type.
  static std::optional<DataType> ResultOf(Kind kind, DataType argument);

  Kind kind = Kind::kCount;
  Expr argument;
  bool distinct = false;
  DataType type;

  bool operator==(const Aggregate&) const = default;
};

// One aggregate's state for one group.
class Accumulator {
 public:
  // `value` is not null.
  Status Add(const Aggregate& aggregate, Value value);
  Result<Value> Finish(const Aggregate& aggregate) const;
  size_t size_bytes() const { return value_.size_bytes(); }

 private:
  int64_t count_ = 0;
  int64_t small_sum_ = 0;  // Integers gather here, until they would overflow it.
  Value value_;
};

}  // namespace tidemark::sql
