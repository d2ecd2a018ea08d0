#include "encode/debezium/times.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace tidemark {
namespace {

using text_forms::kMicrosPerDay;
using text_forms::kMicrosPerSecond;

// The values that PostgreSQL's JDBC driver uses for the infinities.
constexpr int64_t kLatestMicros = 9'223'372'036'825'200'000;
constexpr int64_t kEarliestMicros = -9'223'372'036'832'400'000;
constexpr int kFewestDigits = -1;

// Writes `value`, padded with leading zeros to `width`, and then `after`.
void WriteDigits(int64_t value, size_t width, std::string_view after, Bytes& out) {
  const fmt::format_int digits(value);
  for (size_t size = digits.size(); size < width; ++size) out.Append('0');
  out.Append({digits.data(), digits.size()});
  out.Append(after);
}

// Writes a time of day whose seconds have exactly `digits` fractional digits.
void WriteClock(int64_t micros, int digits, Bytes& out) {
  if (digits == kFewestDigits) {
    digits = 6;
    for (int64_t rest = micros; digits > 0 && rest % 10 == 0; rest /= 10) --digits;
  }
  const int64_t seconds = micros / kMicrosPerSecond;
  WriteDigits(seconds / 3600, 2, ":", out);
  WriteDigits(seconds / 60 % 60, 2, ":", out);
  WriteDigits(seconds % 60, 2, ".", out);
  WriteDigits(micros % kMicrosPerSecond, 6, "", out);
  out.Truncate(out.size() - (digits == 0 ? 7 : 6 - digits));
}

void WriteDay(const text_forms::Moment& moment, Bytes& out) {
  if (moment.year < 0 || moment.year > 9999) out.Append(moment.year < 0 ? '-' : '+');
  WriteDigits(std::abs(moment.year), 4, "-", out);
  WriteDigits(moment.month, 2, "-", out);
  WriteDigits(moment.day, 2, "", out);
}

}  // namespace

// An array's times are never in milliseconds, unless all times are.
DebeziumTimeWriter::DebeziumTimeWriter(const Type& type, TimePrecision precision, bool is_element)
    : kind_(type.kind),
      is_connect_(precision == TimePrecision::kConnect),
      digits_(type.modifier < 0 ? 6 : std::min(type.modifier, 6)) {
  using enum TimePrecision;
  const bool adapts = kind_ == TypeKind::kTimestamp ? precision <= kAdaptiveTimeMicroseconds
                                                    : precision == kAdaptive && !is_element;
  if (is_connect_ || (adapts && digits_ <= 3)) unit_ = Unit::kMillis;
  if (precision == kNanoseconds) unit_ = Unit::kNanos;
  if (precision == kIsoString || kind_ == TypeKind::kTimeTz || kind_ == TypeKind::kTimestampTz)
    unit_ = Unit::kText;
  if (kind_ == TypeKind::kInterval) unit_ = Unit::kMicros;
}

ConnectSchema DebeziumTimeWriter::Schema() const {
  using enum ConnectSchema::Kind;
  const std::string space = "io.debezium.time.";
  if (kind_ == TypeKind::kInterval) return {kInt64, space + "MicroDuration", 1};
  if (kind_ == TypeKind::kTimeTz) return {kString, space + "ZonedTime", 1};
  if (kind_ == TypeKind::kTimestampTz) return {kString, space + "ZonedTimestamp", 1};
  const bool is_date = kind_ == TypeKind::kDate;
  const std::string noun = is_date ? "Date" : kind_ == TypeKind::kTime ? "Time" : "Timestamp";
  if (unit_ == Unit::kText) return {kString, space + "Iso" + noun, 1};
  const bool is_short = is_date || (kind_ == TypeKind::kTime && unit_ == Unit::kMillis);
  constexpr std::array kUnits{"", "Micro", "Nano"};
  return {is_short ? kInt32 : kInt64,
          is_connect_ ? "org.apache.kafka.connect.data." + noun
                      : space + (is_date ? "" : kUnits.at(static_cast<size_t>(unit_))) + noun,
          1};
}

std::string_view DebeziumTimeWriter::zero() const {
  switch (kind_) {
    case TypeKind::kDate:
      return "1970-01-01";
    case TypeKind::kTimeTz:
      return "00:00:00+00";
    case TypeKind::kTimestamp:
      return "1970-01-01 00:00:00";
    case TypeKind::kTimestampTz:
      return "1970-01-01 00:00:00+00";
    default:
      return "00:00:00";
  }
}

bool DebeziumTimeWriter::Write(std::string_view text, ConnectWriter& out) {
  constexpr int64_t kMicrosPerMonth = kMicrosPerDay * 487 / 16;  // 30.4375 days
  const bool is_negative = text.starts_with('-');
  if (unit_ == Unit::kText) {
    WriteText(text, out);
  } else if (kind_ == TypeKind::kTime) {
    return WriteCount(text_forms::TakeClock(text), out);
  } else if (kind_ == TypeKind::kDate) {
    const auto moment = text_forms::ReadMoment(text);
    const int64_t infinity = is_negative ? INT32_MIN : INT32_MAX;
    out.Integer(moment ? moment->UnixDays() : infinity);
  } else if (kind_ == TypeKind::kInterval) {
    const auto interval = text_forms::ReadInterval(text);
    if (!interval) return WriteCount(is_negative ? INT64_MIN : INT64_MAX, out);
    return WriteCount(__int128_t{interval->months} * kMicrosPerMonth +
                          __int128_t{interval->days} * kMicrosPerDay + interval->micros,
                      out);
  } else if (!text.ends_with("infinity")) {
    const std::optional<int64_t> micros = micros_.Read(text);
    return micros && WriteCount(*micros, out);
  } else {
    const int64_t infinity = is_negative ? kEarliestMicros : kLatestMicros;
    out.Integer(unit_ == Unit::kMillis ? infinity / 1000 : infinity);
  }
  return true;
}

char* DebeziumTimeWriter::WriteUsualZoned(std::string_view text, char* to) const {
  constexpr size_t kDateBytes = 10;
  constexpr size_t kWholeBytes = 19;
  if (text.size() < kWholeBytes + 3 || text[kDateBytes] != ' ' || !text.ends_with("+00"))
    return nullptr;
  *to++ = '"';
  CopyBytes(".000000", to + kWholeBytes);
  CopyBytes(text.substr(0, text.size() - 3), to);
  to[kDateBytes] = 'T';
  return CopyBytes("Z\"", to + kWholeBytes + (digits_ == 0 ? 0 : 1 + digits_));
}

bool DebeziumTimeWriter::WriteCount(__int128_t micros, ConnectWriter& out) const {
  const __int128_t count = unit_ == Unit::kNanos ? micros * 1000 : micros;
  if (count < INT64_MIN || count > INT64_MAX) return false;
  const auto value = static_cast<int64_t>(count);
  out.Integer(unit_ == Unit::kMillis ? value / 1000 - (value % 1000 < 0 ? 1 : 0) : value);
  return true;
}

void DebeziumTimeWriter::WriteText(std::string_view text, ConnectWriter& out) {
  text_.Clear();
  if (kind_ == TypeKind::kTimeTz) {
    WriteClock(text_forms::ReadTimeWithZone(text), kFewestDigits, text_);
  } else if (kind_ == TypeKind::kTime) {
    WriteClock(static_cast<int64_t>(text_forms::TakeClock(text)), kFewestDigits, text_);
  } else if (const auto moment = text_forms::ReadMoment(text)) {
    WriteDay(*moment, text_);
    if (kind_ != TypeKind::kDate) {
      text_.Append('T');
      WriteClock(moment->micros_of_day, kind_ == TypeKind::kTimestampTz ? digits_ : kFewestDigits,
                 text_);
    }
  } else {
    return out.String(text);
  }
  text_.Append('Z');
  out.String(text_.view());
}

}  // namespace tidemark
