#include "sql/value/text_form.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "base/utf8.h"
#include "sql/sqlstate.h"
#include "sql/value/datetime.h"
#include "sql/value/jsonb.h"
#include "sql/value/numeric.h"
#include "sql/value/size.h"

namespace tidemark::sql {
namespace {

using enum Scalar;

Error NotA(DataType type, std::string_view text, std::string remedy) {
  return SqlError(sqlstate::kBadText,
                  fmt::format("\"{}\" is not a valid {}", Abbreviate(text, 60), type.ToString()),
                  std::move(remedy));
}

Result<Value> ParseBool(std::string_view text) {
  const std::string word = Lowercase(Trim(text));
  const auto begins = [&](std::string_view whole) {
    return !word.empty() && word != "o" && whole.starts_with(word);
  };
  if (begins("true") || begins("yes") || begins("on") || begins("1")) return Value(true);
  if (begins("false") || begins("no") || begins("off") || begins("0")) return Value(false);
  return NotA({kBool}, text, "write true or false");
}

template <typename Number>
Result<Number> ParseWhole(std::string_view text, Scalar type) {
  std::string_view rest = Trim(text);
  if (!rest.starts_with("+-")) ConsumePrefix(rest, "+");
  Number number = 0;
  const auto [end, problem] = std::from_chars(rest.begin(), rest.end(), number);
  if (end != rest.end() || problem == std::errc::invalid_argument) {
    return NotA({type}, text,
                std::is_integral_v<Number>
                    ? "write digits with no point and no separators, as in -1234"
                    : "write digits with a decimal point and no separators, as in -1234.5");
  }
  if (problem != std::errc()) return OutOfRange(type).In(Abbreviate(text, 60));
  return number;
}

// Appends the fewest digits that read back as the same number.
template <typename Float>
void AppendFloat(Float value, std::string& out) {
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
    return;
  }
  constexpr Float kFixedBelow = std::is_same_v<Float, float> ? Float{1e6} : Float{1e15};
  const bool fixed =
      value == 0 || (std::abs(value) >= static_cast<Float>(1e-4) && std::abs(value) < kFixedBelow);
  std::array<char, 32> text{};
  out.append(text.data(),
             std::to_chars(text.begin(), text.end(), value,
                           fixed ? std::chars_format::fixed : std::chars_format::scientific)
                 .ptr);
}

std::optional<std::string> ParseBytea(std::string_view text) {
  std::string bytes;
  if (ConsumePrefix(text, "\\x")) {
    std::ranges::copy_if(text, std::back_inserter(bytes), [](char c) { return c > ' ' || c < 0; });
    return ParseHex(bytes);
  }
  while (!text.empty()) {
    if (ConsumePrefix(text, "\\\\")) {
      bytes += '\\';
    } else if (ConsumePrefix(text, "\\")) {
      const auto byte = ParseNumber<uint8_t>(text.substr(0, 3), 8);
      if (!byte || text.size() < 3) return std::nullopt;
      bytes += static_cast<char>(*byte);
      text.remove_prefix(3);
    } else {
      bytes += text.front();
      text.remove_prefix(1);
    }
  }
  return bytes;
}

Result<Value> ParseUuid(std::string_view text) {
  std::string_view inner = Trim(text);
  if (inner.ends_with('}') && ConsumePrefix(inner, "{")) inner.remove_suffix(1);
  std::string digits = Lowercase(inner);
  std::erase(digits, '-');
  if (digits.size() != 32 || !ParseHex(digits)) {
    return NotA({kUuid}, text, "write 32 hexadecimal digits, with or without hyphens");
  }
  for (const size_t at : {20, 16, 12, 8}) digits.insert(at, 1, '-');
  return Value(std::move(digits));
}

// Takes one element of an array, up to its comma or the end. False if it is malformed.
bool TakeElement(std::string_view& rest, std::optional<std::string>& element) {
  rest = Trim(rest);
  const bool quoted = ConsumePrefix(rest, "\"");
  const std::string_view ends = quoted ? "\"" : ",{}\"";
  std::string text;
  size_t escaped_size = 0;
  while (!rest.empty() && ends.find(rest[0]) == std::string_view::npos) {
    if (ConsumePrefix(rest, "\\")) escaped_size = text.size() + 1;
    if (rest.empty()) return false;
    text += rest[0];
    rest.remove_prefix(1);
  }
  if (!quoted) text.resize(std::max(escaped_size, Trim(text).size()));
  if (quoted ? !ConsumePrefix(rest, "\"") : text.empty()) return false;
  rest = Trim(rest);
  const bool is_null = !quoted && escaped_size == 0 && Lowercase(text) == "null";
  element = is_null ? std::nullopt : std::optional(std::move(text));
  return rest.empty() || rest[0] == ',';
}

Result<Value> ParseArray(std::string_view text, DataType type) {
  const auto malformed = [&] { return NotA(type, text, "write it as {1,NULL,\"a b\"}"); };
  std::string_view rest = Trim(text);
  if (!rest.ends_with('}') || !ConsumePrefix(rest, "{")) return malformed();
  rest = Trim(rest.substr(0, rest.size() - 1));
  if (rest.starts_with('{')) return NoDimensions();
  Value::Array elements;
  size_t bytes = 0;
  for (bool more = !rest.empty(); more; more = ConsumePrefix(rest, ",")) {
    std::optional<std::string> element;
    if (!TakeElement(rest, element)) return malformed();
    elements.emplace_back();
    if (element) {
      TM_ASSIGN(elements.back(), ParseValue(*element, type.element()));
    }
    TM_TRY(CheckValueSize(bytes += elements.back().size_bytes()));
  }
  return Value(std::move(elements));
}

void AppendArray(const Value::Array& elements, DataType type, std::string& out) {
  out += '{';
  for (const Value& element : elements) {
    if (&element != elements.data()) out += ',';
    const std::string text = ToText(element, type);
    const bool plain = !text.empty() && (text.size() != 4 || Lowercase(text) != "null") &&
                       text.find_first_of("{},\"\\ \t\n\r\v\f") == std::string::npos;
    if (plain || element.is_null()) {
      out += text;
      continue;
    }
    out += '"';
    out += absl::StrReplaceAll(text, {{"\"", "\\\""}, {"\\", "\\\\"}});
    out += '"';
  }
  out += '}';
}

}  // namespace

Status CheckEncoding(std::string_view text) {
  if (IsUtf8(text) && text.find('\0') == std::string_view::npos) return {};
  return SqlError(sqlstate::kBadEncoding, "the text is not UTF-8, or holds a zero byte",
                  "save it as UTF-8, or use the type bytea");
}

Result<Value> ParseValue(std::string_view text, DataType type) {
  if (type.array) return ParseArray(text, type);
  switch (type.scalar) {
    case kBool:
      return ParseBool(text);
    case kInt2:
    case kInt4:
    case kInt8: {
      TM_ASSIGN(const int64_t number, ParseWhole<int64_t>(text, type.scalar));
      return CheckInteger(number, type.scalar);
    }
    case kNumeric:
      return ToValue(numeric::Parse(text));
    case kFloat4: {
      TM_ASSIGN(const float number, ParseWhole<float>(text, kFloat4));
      return Value(double{number});
    }
    case kFloat8:
      return ToValue(ParseWhole<double>(text, kFloat8));
    case kChar:
      return Value(text.substr(0, text.find_last_not_of(' ') + 1));
    case kBytea:
      if (auto bytes = ParseBytea(text)) return Value(*std::move(bytes));
      return NotA(type, text, "write \\x and two hexadecimal digits for each byte");
    case kUuid:
      return ParseUuid(text);
    case kDate:
    case kTimestamp:
    case kTimestampTz:
    case kTime:
      return ToValue(ParseMoment(text, type.scalar));
    case kInterval:
      return ToValue(ParseInterval(text));
    case kJsonb:
      return ToValue(jsonb::Parse(text));
    default:
      return Value(text);
  }
}

Status RestoreValue(std::string_view text, DataType type, Value& value) {
  if (type.IsBetween(kVarchar, kText) || type.Is(kNumeric) || type.Is(kUuid) || type.Is(kJsonb)) {
    value.SetText(text);
  } else {
    TM_ASSIGN(value, ParseValue(text, type));
  }
  return {};
}

void AppendText(const Value& value, DataType type, std::string& out) {
  if (type.array) return AppendArray(value.array(), type.element(), out);
  if (type.IsBetween(kDate, kTime)) return AppendMoment(value.integer(), type.scalar, out);
  if (type.Is(kInterval)) return AppendInterval(value.interval(), out);
  if (type.Is(kFloat4)) return AppendFloat(static_cast<float>(value.real()), out);
  if (type.Is(kFloat8)) return AppendFloat(value.real(), out);
  if (type.Is(kBytea)) return AppendHex(value.text(), out += "\\x");
  if (type.Is(kBool)) {
    out += value.boolean() ? 't' : 'f';
  } else if (type.is_integer()) {
    out += std::to_string(value.integer());
  } else {
    out += value.text();
    if (type.Is(kChar) && type.modifier >= 0) {
      out.append(type.length() - std::min(type.length(), CountCharacters(value.text())), ' ');
    }
  }
}

std::string ToText(const Value& value, DataType type) {
  if (value.is_null()) return "NULL";
  std::string text;
  AppendText(value, type, text);
  return text;
}

Result<Value> CheckInteger(int64_t value, Scalar type) {
  if ((type == kInt2 && !std::in_range<int16_t>(value)) ||
      (type == kInt4 && !std::in_range<int32_t>(value))) {
    return OutOfRange(type);
  }
  return Value(value);
}

Error OutOfRange(Scalar type) {
  return SqlError(sqlstate::kOutOfRange,
                  fmt::format("the value is out of range for {}", DataType{type}.ToString()),
                  "use a wider type, such as bigint or numeric");
}

}  // namespace tidemark::sql
