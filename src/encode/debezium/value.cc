#include "encode/debezium/value.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/json_string.h"
#include "base/text.h"
#include "encode/json/plan.h"

namespace tidemark {
namespace {

using text_forms::IsFinite;
using text_forms::kMicrosPerDay;
using text_forms::kMicrosPerSecond;

// The values that PostgreSQL's JDBC driver uses for the infinities.
constexpr int64_t kLatestMicros = 9'223'372'036'825'200'000;
constexpr int64_t kEarliestMicros = -9'223'372'036'832'400'000;

// Writes `value`, padded with leading zeros to `width`, and then `after`.
void WriteDigits(int64_t value, size_t width, std::string_view after, Bytes& out) {
  const fmt::format_int digits(value);
  for (size_t size = digits.size(); size < width; ++size) out.Append('0');
  out.Append({digits.data(), digits.size()});
  out.Append(after);
}

void WriteBase64(std::string_view bytes, Bytes& out) {
  out.Append('"');
  auto* to = reinterpret_cast<unsigned char*>(out.Room(bytes.size() / 3 * 4 + 5));
  out.Advance(EVP_EncodeBlock(to, reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  out.Append('"');
}

void WriteFloat(std::string_view text, Bytes& out) {
  if (!IsFinite(text)) return AppendJsonString(text, out);
  out.Append(text);
  if (text.find_first_of(".e") == std::string_view::npos) out.Append(".0");
}

// Writes a time of day whose seconds have exactly `digits` fractional digits.
void WriteClock(int64_t micros, int digits, Bytes& out) {
  const int64_t seconds = micros / kMicrosPerSecond;
  WriteDigits(seconds / 3600, 2, ":", out);
  WriteDigits(seconds / 60 % 60, 2, ":", out);
  WriteDigits(seconds % 60, 2, ".", out);
  WriteDigits(micros % kMicrosPerSecond, 6, "", out);
  out.Truncate(out.size() - (digits == 0 ? 7 : 6 - digits));
}

void WriteTimeWithZone(std::string_view text, Bytes& out) {
  const int64_t micros = text_forms::ReadTimeWithZone(text);
  int digits = 6;
  for (int64_t rest = micros; digits > 0 && rest % 10 == 0; rest /= 10) --digits;
  out.Append('"');
  WriteClock(micros, digits, out);
  out.Append("Z\"");
}

void WriteInstant(std::string_view text, int digits, Bytes& out) {
  const auto moment = text_forms::ReadMoment(text);
  if (!moment) return AppendJsonString(text, out);
  out.Append('"');
  if (moment->year < 0 || moment->year > 9999) out.Append(moment->year < 0 ? '-' : '+');
  WriteDigits(std::abs(moment->year), 4, "-", out);
  WriteDigits(moment->month, 2, "-", out);
  WriteDigits(moment->day, 2, "T", out);
  WriteClock(moment->micros_of_day, digits, out);
  out.Append("Z\"");
}

void WriteDate(std::string_view text, Bytes& out) {
  const auto moment = text_forms::ReadMoment(text);
  const int64_t infinity = text.starts_with('-') ? INT32_MIN : INT32_MAX;
  WriteInteger(moment ? moment->UnixDays() : infinity, out);
}

bool WriteIntervalMicros(std::string_view text, Bytes& out) {
  constexpr int64_t kMicrosPerMonth = kMicrosPerDay * 487 / 16;  // 30.4375 days
  const auto interval = text_forms::ReadInterval(text);
  if (!interval) {
    WriteInteger(text.starts_with('-') ? INT64_MIN : INT64_MAX, out);
    return true;
  }
  const __int128_t micros = __int128_t{interval->months} * kMicrosPerMonth +
                            __int128_t{interval->days} * kMicrosPerDay + interval->micros;
  WriteInteger(static_cast<int64_t>(micros), out);
  return micros >= INT64_MIN && micros <= INT64_MAX;
}

}  // namespace

// An array's times are always in microseconds.
DebeziumValueWriter::DebeziumValueWriter(const Type& type, bool is_element)
    : type_(type), digits_(type.modifier < 0 ? 6 : std::min(type.modifier, 6)) {
  if (is_element && type.kind == TypeKind::kTime) digits_ = 6;
  if (type.kind == TypeKind::kArray) element_.emplace_back(type.members.front(), true);
}

std::string DebeziumValueWriter::Form() const {
  switch (type_.kind) {
    case TypeKind::kTime:
    case TypeKind::kTimestamp:
      return digits_ <= 3 ? "milliseconds" : "microseconds";
    case TypeKind::kTimestampTz:
      return std::to_string(digits_);
    case TypeKind::kNumeric: {
      const auto limits = type_.decimal_limits();
      return limits ? std::to_string(limits->scale) : "any scale";
    }
    case TypeKind::kBits:
      return type_.modifier == 1 ? "boolean" : "";
    case TypeKind::kArray:
      return element_.front().Form();
    default:
      return "";
  }
}

bool DebeziumValueWriter::Write(const Cell& cell, Bytes& out) {
  std::string_view text = cell.text;
  scratch_.Clear();
  if (cell.state != Cell::State::kText) {
    out.Append("null");
    return true;
  }
  switch (type_.kind) {
    case TypeKind::kBool:
      out.Append(text == "t" ? "true" : "false");
      break;
    case TypeKind::kInteger:
    case TypeKind::kOid:
      out.Append(text);
      break;
    case TypeKind::kFloat:
      WriteFloat(text, out);
      break;
    case TypeKind::kNumeric:
      WriteNumeric(text, out);
      break;
    case TypeKind::kMoney:
      WriteMoney(text, out);
      break;
    case TypeKind::kBytes:
      text_forms::AppendBytea(text, scratch_);
      WriteBase64(scratch_.view(), out);
      break;
    case TypeKind::kDate:
      WriteDate(text, out);
      break;
    case TypeKind::kTime:
      WriteInteger(static_cast<int64_t>(text_forms::TakeClock(text)) / (digits_ <= 3 ? 1000 : 1),
                   out);
      break;
    case TypeKind::kTimeTz:
      WriteTimeWithZone(text, out);
      break;
    case TypeKind::kTimestamp:
      return WriteTimestamp(text, out);
    case TypeKind::kTimestampTz:
      WriteInstant(text, digits_, out);
      break;
    case TypeKind::kInterval:
      return WriteIntervalMicros(text, out);
    case TypeKind::kBits:
      WriteBits(text, out);
      break;
    case TypeKind::kPoint:
      WritePoint(text, out);
      break;
    case TypeKind::kHstore:
      WriteHstore(text, out);
      break;
    case TypeKind::kArray:
      return WriteJsonArray(ArrayReader(text, type_.delimiter, scratch_), ",", out,
                            [&](const Cell& element) { return element_[0].Write(element, out); });
    default:
      AppendJsonString(text, out);
  }
  return true;
}

void DebeziumValueWriter::WriteNumeric(std::string_view text, Bytes& out) {
  if (!IsFinite(text)) return out.Append("null");
  if (const auto limits = type_.decimal_limits()) {
    return WriteBase64(unscaled_.Write(text, limits->scale), out);
  }
  const size_t point = text.find('.');
  const int scale =
      point == std::string_view::npos ? 0 : static_cast<int>(text.find_last_not_of('0') - point);
  out.Append(R"({"scale":)");
  WriteDigits(scale, 1, R"(,"value":)", out);
  WriteBase64(unscaled_.Write(text, scale), out);
  out.Append('}');
}

// Writes an amount in the currency's smallest unit. Only the digits and the sign are read, since
// each locale puts its own symbols around them.
void DebeziumValueWriter::WriteMoney(std::string_view text, Bytes& out) {
  if (text.find_first_of("-(") != std::string_view::npos) scratch_.Append('-');
  for (const char c : text) {
    if (IsDigit(c)) scratch_.Append(c);
  }
  WriteBase64(unscaled_.Write(scratch_.view(), 0), out);
}

bool DebeziumValueWriter::WriteTimestamp(std::string_view text, Bytes& out) const {
  const auto moment = text_forms::ReadMoment(text);
  const int64_t infinity = text.starts_with('-') ? kEarliestMicros : kLatestMicros;
  const std::optional<int64_t> micros = moment ? moment->UnixMicros() : infinity;
  if (micros) WriteInteger(*micros / (digits_ <= 3 ? 1000 : 1), out);
  return micros.has_value();
}

// Writes a bit string as a little-endian number with no zero bytes at its end, and bit(1) as a
// boolean.
void DebeziumValueWriter::WriteBits(std::string_view text, Bytes& out) {
  if (type_.modifier == 1) return out.Append(text == "1" ? "true" : "false");
  text.remove_prefix(std::min(text.find('1'), text.size()));
  while (!text.empty()) {
    const size_t rest = text.size() - std::min<size_t>(text.size(), 8);
    scratch_.Append(static_cast<char>(ParseNumber<uint8_t>(text.substr(rest), 2).value_or(0)));
    text = text.substr(0, rest);
  }
  WriteBase64(scratch_.view(), out);
}

void DebeziumValueWriter::WritePoint(std::string_view text, Bytes& out) {
  const size_t comma = text.find(',');
  if (comma == std::string_view::npos) return AppendJsonString(text, out);
  const std::string_view x = text.substr(1, comma - 1);
  const std::string_view y = text.substr(comma + 1, text.size() - comma - 2);
  scratch_.Append({"\1\1\0\0\0", 5});  // Well-known binary: little-endian, a point.
  for (const std::string_view coordinate : {x, y}) {
    double value = 0;
    std::from_chars(coordinate.data(), coordinate.data() + coordinate.size(), value);
    const auto bits = std::bit_cast<uint64_t>(value);
    for (int shift = 0; shift < 64; shift += 8) scratch_.Append(static_cast<char>(bits >> shift));
  }
  out.Append(R"({"x":)");
  WriteFloat(x, out);
  out.Append(R"(,"y":)");
  WriteFloat(y, out);
  out.Append(R"(,"wkb":)");
  WriteBase64(scratch_.view(), out);
  out.Append(R"(,"srid":null})");
}

// `"a"=>"1", "b"=>NULL` becomes a string that holds a JSON object.
void DebeziumValueWriter::WriteHstore(std::string_view text, Bytes& out) {
  scratch_.Append('{');
  while (!text.empty()) {
    if (ConsumePrefix(text, "=>")) {
      scratch_.Append(':');
    } else if (ConsumePrefix(text, ", ")) {
      scratch_.Append(',');
    } else if (ConsumePrefix(text, "NULL")) {
      scratch_.Append("null");
    } else {
      word_.Clear();
      size_t at = 1;
      for (; at + 1 < text.size() && text[at] != '"'; ++at) {
        if (text[at] == '\\') ++at;
        word_.Append(text[at]);
      }
      AppendJsonString(word_.view(), scratch_);
      text.remove_prefix(std::min(at + 1, text.size()));
    }
  }
  scratch_.Append('}');
  AppendJsonString(scratch_.view(), out);
}

}  // namespace tidemark
