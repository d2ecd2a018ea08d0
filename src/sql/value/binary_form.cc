#include "sql/value/binary_form.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/text.h"
#include "base/wire.h"
#include "sql/sqlstate.h"
#include "sql/value/datetime.h"
#include "sql/value/numeric.h"
#include "sql/value/size.h"
#include "sql/value/text_form.h"

namespace tidemark::sql {
namespace {

using enum Scalar;

constexpr uint16_t kMinus = 0x4000;
constexpr auto kSpecialNumerics = std::to_array<std::pair<uint16_t, std::string_view>>(
    {{0xC000, "NaN"}, {0xD000, "Infinity"}, {0xF000, "-Infinity"}});

// A binary numeric holds the number of groups of four digits, the place of the first group, a sign,
// a scale, and then the groups.
Result<Value> ReadNumeric(WireReader& in) {
  const int groups = in.Read<uint16_t>();
  const int place = in.Read<int16_t>();
  const auto sign = in.Read<uint16_t>();
  const int scale = in.Read<uint16_t>();
  for (const auto& [mark, text] : kSpecialNumerics) {
    if (sign == mark) return Value(text);
  }
  if (sign != 0 && sign != kMinus) in.Fail();
  std::string text = sign == kMinus ? "-0" : "0";
  for (int count = 0; count < groups && in.ok(); ++count) {
    const auto group = in.Read<uint16_t>();
    if (group > 9999) in.Fail();
    text += fmt::format("{:04}", group);
  }
  TM_ASSIGN(text, numeric::Parse(fmt::format("{}e{}", text, 4 * (place + 1 - groups))));
  TM_ASSIGN(text, numeric::Round(text, scale, numeric::Rounding::kTowardZero));
  return Value(std::move(text));
}

void WriteNumeric(std::string_view number, std::string& out) {
  uint16_t sign = number[0] == '-' ? kMinus : 0;
  for (const auto& [mark, text] : kSpecialNumerics) {
    if (number == text) std::tie(sign, number) = std::pair(mark, "0");
  }
  ConsumePrefix(number, "-");
  const std::string_view whole = number.substr(0, number.find('.'));
  const std::string_view fraction = number.substr(std::min(whole.size() + 1, number.size()));
  std::string digits((4 - whole.size() % 4) % 4, '0');
  digits += whole;
  const size_t whole_groups = digits.size() / 4;
  digits.append(fraction).append(3, '0');
  const size_t past = (digits.find_last_not_of('0') + 4) / 4;  // Zero if every digit is 0.
  const size_t first = std::min(digits.find_first_not_of('0') / 4, past);
  // PostgreSQL sends a scale of 32 with an infinity.
  const size_t scale = sign > 0xC000 ? 32 : fraction.size();
  for (const size_t field :
       {past - first, past == 0 ? 0 : whole_groups - 1 - first, size_t{sign}, scale}) {
    AppendBigEndian(static_cast<uint16_t>(field), out);
  }
  for (size_t group = first; group < past; ++group) {
    AppendBigEndian(*ParseNumber<uint16_t>(digits.substr(4 * group, 4)), out);
  }
}

Result<Value> ReadArray(WireReader& in, DataType element_type) {
  const auto dimensions = in.Read<uint32_t>();
  in.Read<uint32_t>();  // The flag for whether the array has nulls.
  if (DataType::FromOid(in.Read<uint32_t>()) != element_type.unmodified()) in.Fail();
  if (dimensions > 1) return NoDimensions();
  const uint32_t count = dimensions == 0 ? 0 : in.Read<uint32_t>();
  if (dimensions != 0 && in.Read<int32_t>() != 1 && count != 0) in.Fail();
  Value::Array elements;
  size_t bytes = 0;
  while (elements.size() < count && in.ok()) {
    const auto length = in.Read<int32_t>();
    elements.emplace_back();
    if (length != -1) {
      TM_ASSIGN(elements.back(), ParseBinary(in.Take(length), element_type));
    }
    TM_TRY(CheckValueSize(bytes += elements.back().size_bytes()));
  }
  return Value(std::move(elements));
}

void WriteArray(const Value::Array& elements, DataType element_type, std::string& out) {
  AppendBigEndian<int32_t>(elements.empty() ? 0 : 1, out);
  AppendBigEndian<int32_t>(std::ranges::any_of(elements, &Value::is_null) ? 1 : 0, out);
  AppendBigEndian(element_type.oid(), out);
  if (elements.empty()) return;
  AppendBigEndian(static_cast<uint32_t>(elements.size()), out);
  AppendBigEndian<int32_t>(1, out);
  for (const Value& element : elements) {
    if (element.is_null()) {
      AppendBigEndian<int32_t>(-1, out);
      continue;
    }
    const size_t length = OpenLength(out);
    AppendBinary(element, element_type, out);
    CloseLength(length, out);
  }
}

Result<Value> ReadMoment(WireReader& in, Scalar type) {
  const int64_t moment = type == kDate ? in.Read<int32_t>() : in.Read<int64_t>();
  if (type == kTime) {
    if (moment < 0 || moment > kMicrosPerDay) return DateTimeOverflow("time");
  } else if (type == kDate) {
    if (moment == INT32_MIN || moment == INT32_MAX) {
      return Value(moment < 0 ? INT64_MIN : INT64_MAX);
    }
    TM_TRY(CheckDate(moment));
  } else if (!IsInfinite(moment)) {
    TM_TRY(MakeTimestamp(0, moment));
  }
  return Value(moment);
}

Result<Value> Read(WireReader& in, DataType type) {
  if (type.array) return ReadArray(in, type.element());
  if (type.IsBetween(kDate, kTime)) return ReadMoment(in, type.scalar);
  switch (type.scalar) {
    case kBool:
      return Value(in.Read<uint8_t>() != 0);
    case kInt2:
      return Value(int64_t{in.Read<int16_t>()});
    case kInt4:
      return Value(int64_t{in.Read<int32_t>()});
    case kInt8:
      return Value(in.Read<int64_t>());
    case kNumeric:
      return ReadNumeric(in);
    case kFloat4:
      return Value(double{std::bit_cast<float>(in.Read<uint32_t>())});
    case kFloat8:
      return Value(std::bit_cast<double>(in.Read<uint64_t>()));
    case kBytea:
      return Value(in.Take(in.rest().size()));
    case kUuid: {
      std::string digits;
      AppendHex(in.Take(16), digits);
      return in.ok() ? ParseValue(digits, type) : Value();
    }
    case kInterval: {
      const auto micros = in.Read<int64_t>();
      const auto days = in.Read<int32_t>();
      return Value(Interval{in.Read<int32_t>(), days, micros});
    }
    default: {
      std::string_view text = in.Take(in.rest().size());
      // A jsonb starts with a version byte, and a json does not.
      if (type.Is(kJsonb)) ConsumePrefix(text, "\1");
      TM_TRY(CheckEncoding(text));
      return ParseValue(text, type);
    }
  }
}

}  // namespace

Result<Value> ParseBinary(std::string_view bytes, DataType type) {
  WireReader in(bytes);
  TM_ASSIGN(Value value, Read(in, type));
  if (in.ok() && in.rest().empty()) return value;
  return SqlError(sqlstate::kBadBinary,
                  fmt::format("the bytes are not a binary {}", type.ToString()),
                  "send it as text, or declare its type");
}

void AppendBinary(const Value& value, DataType type, std::string& out) {
  if (type.array) return WriteArray(value.array(), type.element(), out);
  switch (type.scalar) {
    case kBool:
      return AppendBigEndian<uint8_t>(value.boolean() ? 1 : 0, out);
    case kInt2:
      return AppendBigEndian(static_cast<int16_t>(value.integer()), out);
    case kInt4:
    case kDate:
      return AppendBigEndian(
          static_cast<int32_t>(std::clamp<int64_t>(value.integer(), INT32_MIN, INT32_MAX)), out);
    case kInt8:
    case kTimestamp:
    case kTimestampTz:
    case kTime:
      return AppendBigEndian(value.integer(), out);
    case kNumeric:
      return WriteNumeric(value.text(), out);
    case kFloat4:
      return AppendBigEndian(std::bit_cast<uint32_t>(static_cast<float>(value.real())), out);
    case kFloat8:
      return AppendBigEndian(std::bit_cast<uint64_t>(value.real()), out);
    case kBytea:
      out += value.text();
      return;
    case kUuid: {
      std::string digits = value.text();
      std::erase(digits, '-');
      out += *ParseHex(digits);
      return;
    }
    case kInterval:
      AppendBigEndian(value.interval().micros, out);
      AppendBigEndian(value.interval().days, out);
      return AppendBigEndian(value.interval().months, out);
    default:
      if (type.Is(kJsonb)) out += '\1';
      return AppendText(value, type, out);
  }
}

}  // namespace tidemark::sql
