#pragma once

#include <cstring>
#include <string_view>

#include "columnar/field.h"

// A record is a row on its way to or from a Parquet file: a value for each field, one after
// another. It is never stored, so its numbers are in this machine's byte order and its readers
// check nothing.
//
// A value is the byte kNull, or the byte kPresent and then:
//   string, binary   a Size, and that many bytes
//   list             a Size, and that many values
//   struct           a value for each child
//   all others       FixedBytes(kind) bytes. A decimal is its unscaled Int128.
namespace tidemark::columnar {

inline constexpr char kNull = 0;
inline constexpr char kPresent = 1;

using Size = uint32_t;
__extension__ using Int128 = __int128;

// Zero for a kind whose values differ in size.
constexpr size_t FixedBytes(Kind kind) {
  switch (kind) {
    case Kind::kBoolean:
      return 1;
    case Kind::kInt:
    case Kind::kFloat:
    case Kind::kDate:
      return 4;
    case Kind::kLong:
    case Kind::kDouble:
    case Kind::kTime:
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return 8;
    case Kind::kDecimal:
    case Kind::kUuid:
      return 16;
    default:
      return 0;
  }
}

template <typename Number>
Number TakeNumber(const char*& at) {
  Number number{};
  std::memcpy(&number, at, sizeof number);
  at += sizeof number;
  return number;
}

// `out` is a std::string or Bytes.
template <typename Number, typename Out>
[[gnu::always_inline]] inline void AppendPresent(Number number, Out& out) {
  if constexpr (requires { out.Room(1); }) {
    char* to = out.Room(1 + sizeof number);
    *to = kPresent;
    std::memcpy(to + 1, &number, sizeof number);
    out.Advance(1 + sizeof number);
  } else {
    out.append(1, kPresent).append(reinterpret_cast<const char*>(&number), sizeof number);
  }
}

// Moves `at` past one value of `field`, and returns that value.
inline std::string_view TakeValue(const Field& field, const char*& at) {
  const char* start = at;
  if (*at++ == kNull) return {start, 1};
  if (const size_t bytes = FixedBytes(field.kind); bytes != 0) {
    at += bytes;
  } else if (field.kind == Kind::kStruct) {
    for (const Field& child : field.children) TakeValue(child, at);
  } else if (auto size = TakeNumber<Size>(at); field.kind == Kind::kList) {
    for (; size > 0; --size) TakeValue(field.children.front(), at);
  } else {
    at += size;
  }
  return {start, at};
}

// Moves `at` past one record, and sets `values` to its values.
inline void TakeRecord(const Fields& fields, const char*& at,
                       std::vector<std::string_view>& values) {
  values.resize(fields.size());
  for (size_t place = 0; place < fields.size(); ++place)
    values[place] = TakeValue(fields[place], at);
}

inline bool IsNull(std::string_view value) { return value.front() == kNull; }

// These two read a value that is not null.
template <typename Number>
Number NumberOf(std::string_view value) {
  const char* at = value.data() + 1;
  return TakeNumber<Number>(at);
}
inline std::string_view BytesOf(std::string_view value) { return value.substr(1 + sizeof(Size)); }

}  // namespace tidemark::columnar
