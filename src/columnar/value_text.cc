#include "columnar/value_text.h"

#include <absl/time/civil_time.h>
#include <fmt/format.h>

#include "base/json_string.h"
#include "base/text.h"
#include "columnar/record.h"
#include "row/text_forms.h"

namespace tidemark::columnar {
namespace {

using text_forms::kMicrosPerDay;
using text_forms::kMicrosPerSecond;

std::string DayText(int64_t days) { return absl::FormatCivilTime(absl::CivilDay(1970) + days); }

std::string ClockText(int64_t micros) {
  const int64_t seconds = micros / kMicrosPerSecond;
  std::string text =
      fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
  if (micros % kMicrosPerSecond != 0) text += fmt::format(".{:06}", micros % kMicrosPerSecond);
  return text;
}

std::string TimestampText(int64_t micros) {
  const int64_t rest = micros % kMicrosPerDay;
  return DayText(micros / kMicrosPerDay - (rest < 0 ? 1 : 0)) + " " +
         ClockText(rest < 0 ? rest + kMicrosPerDay : rest);
}

std::string DecimalText(Int128 number, size_t scale) {
  std::string digits = fmt::format("{}", number);
  const size_t sign = number < 0 ? 1 : 0;
  if (digits.size() - sign <= scale) digits.insert(sign, scale + 1 + sign - digits.size(), '0');
  if (scale > 0) digits.insert(digits.size() - scale, ".");
  return digits;
}

std::string UuidText(std::string_view bytes) {
  std::string text;
  AppendHex(bytes, text);
  for (const size_t at : {20, 16, 12, 8}) text.insert(at, "-");
  return text;
}

std::string NestedText(const Field& field, std::string_view value) {
  const char* at = value.data() + 1;
  const bool is_list = field.kind == Kind::kList;
  std::vector<std::string> parts(is_list ? TakeNumber<Size>(at) : field.children.size());
  for (size_t place = 0; place < parts.size(); ++place) {
    const Field& child = field.children[is_list ? 0 : place];
    parts[place] =
        (is_list ? "" : JsonString(child.name) + ":") + ValueAsJson(child, TakeValue(child, at));
  }
  return is_list ? "[" + Join(parts, ",") + "]" : "{" + Join(parts, ",") + "}";
}

}  // namespace

std::string ValueAsText(const Field& field, std::string_view value) {
  switch (field.kind) {
    case Kind::kBoolean:
      return NumberOf<bool>(value) ? "true" : "false";
    case Kind::kInt:
      return std::to_string(NumberOf<int32_t>(value));
    case Kind::kLong:
      return std::to_string(NumberOf<int64_t>(value));
    case Kind::kFloat:
      return fmt::format("{}", NumberOf<float>(value));
    case Kind::kDouble:
      return fmt::format("{}", NumberOf<double>(value));
    case Kind::kDecimal:
      return DecimalText(NumberOf<Int128>(value), field.scale);
    case Kind::kDate:
      return DayText(NumberOf<int32_t>(value));
    case Kind::kTime:
      return ClockText(NumberOf<int64_t>(value));
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return TimestampText(NumberOf<int64_t>(value));
    case Kind::kString:
      return std::string(BytesOf(value));
    case Kind::kUuid:
      return UuidText(value.substr(1));
    case Kind::kBinary: {
      std::string text = "\\x";
      AppendHex(BytesOf(value), text);
      return text;
    }
    default:
      return NestedText(field, value);
  }
}

std::string ValueAsJson(const Field& field, std::string_view value) {
  if (IsNull(value)) return "null";
  const bool is_bare =
      field.kind <= Kind::kLong || field.kind == Kind::kDecimal || field.is_nested();
  return is_bare ? ValueAsText(field, value) : JsonString(ValueAsText(field, value));
}

}  // namespace tidemark::columnar
