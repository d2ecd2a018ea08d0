#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/units.h"
#include "sql/value/type.h"

namespace tidemark::sql {

inline constexpr size_t kValueBytesMax = 256 * kMiB;

struct Interval {
  int32_t months = 0;
  int32_t days = 0;
  int64_t micros = 0;

  bool operator==(const Interval&) const = default;
};

// A SQL value, whose type is known from its place. It holds:
//   integer   for the integers; days or microseconds since 2000 for dates and timestamps, with
//             the extremes as the infinities; microseconds since midnight for a time
//   real      for both floats
//   text      for strings, without a character(n)'s padding; the bytes of a bytea; and the one
//             text form of a numeric, a uuid or a jsonb
class Value {
 public:
  using Array = std::vector<Value>;

  Value();  // Null.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  explicit Value(bool value);
  explicit Value(int64_t value);
  explicit Value(double value);
  explicit Value(std::string value);
  explicit Value(std::string_view value);
  explicit Value(const char* value) = delete;  // A pointer would convert to a bool.
  explicit Value(Interval value);
  explicit Value(Array value);

  bool is_null() const { return data_.index() == 0; }
  bool is_true() const { return !is_null() && boolean(); }
  bool boolean() const { return std::get<bool>(data_); }
  int64_t integer() const { return std::get<int64_t>(data_); }
  double real() const { return std::get<double>(data_); }
  const std::string& text() const { return std::get<std::string>(data_); }
  const Interval& interval() const { return std::get<Interval>(data_); }
  const Array& array() const { return std::get<Array>(data_); }

  // Sets a text, and reuses the allocation if the value holds a text already.
  void SetText(std::string_view value);
  // The memory that the value takes.
  size_t size_bytes() const;

  // Whether both have the same representation. For SQL's equality, use Compare.
  bool operator==(const Value& other) const;

 private:
  std::variant<std::monostate, bool, int64_t, double, std::string, Interval, Array> data_;
};

using Values = std::vector<Value>;

template <typename T>
Result<Value> ToValue(Result<T> result) {
  if (!result) return std::move(result).error();
  return Value(*std::move(result));
}

// Returns a negative number, zero or a positive number. Null sorts last, and strings sort by their
// bytes.
int Compare(const Value& left, const Value& right, DataType type);

// Appends the value as a key. Keys sort bytewise as their values do, except those of a jsonb, and
// no key is a prefix of another. The encoding is part of the store's format.
void AppendKey(const Value& value, DataType type, std::string& out);

}  // namespace tidemark::sql
