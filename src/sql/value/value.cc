#include "sql/value/value.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/wire.h"
#include "sql/value/datetime.h"
#include "sql/value/jsonb.h"
#include "sql/value/numeric.h"

namespace tidemark::sql {
namespace {

constexpr uint64_t kSignBit = uint64_t{1} << 63;

template <typename T>
int Order(const T& left, const T& right) {
  return left < right ? -1 : right < left ? 1 : 0;
}

// Maps a float to an integer that sorts the same way. The two zeros are equal, and NaN is above
// everything.
uint64_t OrderedBits(double value) {
  if (std::isnan(value)) return UINT64_MAX;
  const auto bits = std::bit_cast<uint64_t>(value == 0 ? 0.0 : value);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

// Whole days, with thirty to a month, and the microseconds after them.
std::pair<int64_t, int64_t> LengthOf(const Interval& interval) {
  const auto [days, micros] = SplitDays(interval.micros);
  return {interval.months * int64_t{30} + interval.days + days, micros};
}

void AppendOrdered(int64_t value, std::string& out) { AppendBigEndian(value ^ kSignBit, out); }

void AppendTerminated(std::string_view bytes, std::string& out) {
  for (const char byte : bytes) {
    out += byte;
    if (byte == '\0') out += '\xFF';
  }
  out.append("\0\1", 2);
}

}  // namespace

// These members are defined out of line, since their code is large and every expression uses them.
Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;
Value::Value(bool value) : data_(value) {}
Value::Value(int64_t value) : data_(value) {}
Value::Value(double value) : data_(value) {}
Value::Value(std::string value) : data_(std::move(value)) {}
Value::Value(std::string_view value) : data_(std::string(value)) {}
Value::Value(Interval value) : data_(value) {}
Value::Value(Array value) : data_(std::move(value)) {}
bool Value::operator==(const Value& other) const = default;

void Value::SetText(std::string_view value) {
  if (auto* held = std::get_if<std::string>(&data_)) {
    held->assign(value);
  } else {
    data_ = std::string(value);
  }
}

size_t Value::size_bytes() const {
  size_t bytes = sizeof(Value);
  if (const auto* held = std::get_if<std::string>(&data_)) bytes += held->size();
  if (const auto* elements = std::get_if<Array>(&data_)) {
    for (const Value& element : *elements) bytes += element.size_bytes();
  }
  return bytes;
}

int Compare(const Value& left, const Value& right, DataType type) {
  using enum Scalar;
  if (left.is_null() || right.is_null()) return Order(left.is_null(), right.is_null());
  if (type.array) {
    for (size_t at = 0; at < std::min(left.array().size(), right.array().size()); ++at) {
      if (const int order = Compare(left.array()[at], right.array()[at], type.element())) {
        return order;
      }
    }
    return Order(left.array().size(), right.array().size());
  }
  if (type.is_integer() || type.IsBetween(kDate, kTime)) {
    return Order(left.integer(), right.integer());
  }
  switch (type.scalar) {
    case kBool:
      return Order(left.boolean(), right.boolean());
    case kFloat4:
    case kFloat8:
      return Order(OrderedBits(left.real()), OrderedBits(right.real()));
    case kNumeric:
      return numeric::Compare(left.text(), right.text());
    case kInterval:
      return Order(LengthOf(left.interval()), LengthOf(right.interval()));
    case kJsonb:
      return jsonb::Compare(left.text(), right.text());
    default:
      return left.text().compare(right.text());
  }
}

void AppendKey(const Value& value, DataType type, std::string& out) {
  using enum Scalar;
  out += value.is_null() ? '\2' : '\1';
  if (value.is_null()) return;
  if (type.array) {
    for (const Value& element : value.array()) AppendKey(element, type.element(), out);
    out += '\0';
  } else if (type.is_integer() || type.IsBetween(kDate, kTime)) {
    AppendOrdered(value.integer(), out);
  } else if (type.Is(kBool)) {
    out += static_cast<char>(value.boolean());
  } else if (type.IsBetween(kFloat4, kFloat8)) {
    AppendBigEndian(OrderedBits(value.real()), out);
  } else if (type.Is(kNumeric)) {
    numeric::AppendKey(value.text(), out);
  } else if (type.Is(kInterval)) {
    const auto [days, micros] = LengthOf(value.interval());
    AppendOrdered(days, out);
    AppendOrdered(micros, out);
  } else {
    AppendTerminated(type.Is(kJsonb) ? jsonb::Normalize(value.text()) : value.text(), out);
  }
}

}  // namespace tidemark::sql
