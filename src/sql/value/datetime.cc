#include "sql/value/datetime.h"

#include <absl/time/civil_time.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

// Dates and timestamps count from this day, as in PostgreSQL.
constexpr absl::CivilDay kDayZero(2000, 1, 1);
constexpr int64_t kDaysMin = absl::CivilDay(-4713, 11, 24) - kDayZero;
constexpr int64_t kDateDaysMax = absl::CivilDay(5874897, 12, 31) - kDayZero;
constexpr int64_t kTimestampDaysMax = absl::CivilDay(294276, 12, 31) - kDayZero;

// Reads the parts of a date or a time from lower-case text. After any malformed part, ok() is
// false.
class MomentReader {
 public:
  explicit MomentReader(std::string_view text) : rest_(text) {}

  bool ok() const { return ok_; }
  bool done() const { return rest_.empty(); }
  bool AtClock() const { return DigitsAhead() < rest_.size() && rest_[DigitsAhead()] == ':'; }

  bool Word(std::string_view word) {
    rest_ = Trim(rest_);
    return ConsumePrefix(rest_, word);
  }

  CivilDate Date() {
    const bool compact = DigitsAhead() == 8;
    CivilDate date{.year = Number(4, compact ? 4 : 7)};
    const std::string_view separator = compact ? "" : rest_.starts_with('/') ? "/" : "-";
    for (int* field : {&date.month, &date.day}) {
      ok_ &= ConsumePrefix(rest_, separator);
      *field = Number(1, 2);
    }
    return date;
  }

  // Reads a time of day as microseconds. Returns nothing if a field is out of range.
  std::optional<int64_t> Clock() {
    int hours = Number(1, 2);
    ok_ &= ConsumePrefix(rest_, ":");
    const int minutes = Number(1, 2);
    int seconds = 0;
    int64_t fraction = 0;
    if (ConsumePrefix(rest_, ":")) {
      seconds = Number(1, 2);
      fraction = Fraction();
    }
    if (const bool afternoon = Word("pm"); afternoon || Word("am")) {
      if (hours > 12) return std::nullopt;
      hours = hours % 12 + (afternoon ? 12 : 0);
    }
    const int64_t micros = ((hours * 60 + minutes) * 60 + seconds) * kMicrosPerSecond + fraction;
    if (minutes > 59 || seconds > 60 || micros > kMicrosPerDay) return std::nullopt;
    return micros;
  }

  // Reads a zone, and returns how many microseconds it is ahead of UTC.
  int64_t Zone() {
    if (Word("z") || Word("utc") || Word("gmt")) return 0;
    const bool west = Word("-");
    if (!west && !Word("+")) return 0;
    int64_t micros = Number(1, DigitsAhead() == 3 ? 1 : 2) * kMicrosPerHour;
    for (const int64_t unit : {kMicrosPerMinute, kMicrosPerSecond}) {
      if (!ConsumePrefix(rest_, ":") && DigitsAhead() == 0) break;
      const int count = Number(2, 2);
      ok_ &= count < 60;
      micros += count * unit;
    }
    ok_ &= micros < 16 * kMicrosPerHour;
    return west ? -micros : micros;
  }

 private:
  size_t DigitsAhead() const { return std::ranges::find_if_not(rest_, IsDigit) - rest_.begin(); }

  int Number(size_t digits_min, size_t digits_max) {
    const size_t count = std::min(DigitsAhead(), digits_max);
    ok_ &= count >= digits_min;
    const int number = ParseNumber<int>(rest_.substr(0, count)).value_or(0);
    rest_.remove_prefix(count);
    return number;
  }

  int64_t Fraction() {
    if (!rest_.starts_with('.')) return 0;
    double fraction = 0;
    const char* end =
        std::from_chars(rest_.begin(), rest_.end(), fraction, std::chars_format::fixed).ptr;
    rest_.remove_prefix(end - rest_.begin());
    return std::llrint(fraction * kMicrosPerSecond);
  }

  std::string_view rest_;
  bool ok_ = true;
};

Error NotAMoment(std::string_view state, std::string_view text, Scalar type) {
  return SqlError(
      state, fmt::format("\"{}\" is not a {}", Abbreviate(text, 60), DataType{type}.ToString()),
      type == Scalar::kTime   ? "write it as 20:26:40"
      : type == Scalar::kDate ? "write it year first, as 2026-05-28"
                              : "write it year first, as 2026-05-28 20:26:40+02, with any zone as "
                                "an offset");
}

}  // namespace

std::pair<int64_t, int64_t> SplitDays(int64_t micros) {
  const int64_t rest = micros % kMicrosPerDay;
  if (rest < 0) return {micros / kMicrosPerDay - 1, rest + kMicrosPerDay};
  return {micros / kMicrosPerDay, rest};
}

CivilDate ToCivil(int64_t days) {
  const absl::CivilDay day = kDayZero + days;
  return {day.year(), day.month(), day.day()};
}

int64_t ToDays(CivilDate date) {
  return absl::CivilDay(date.year, date.month, date.day) - kDayZero;
}

Error DateTimeOverflow(std::string_view type) {
  return SqlError(sqlstate::kDateTimeOverflow, fmt::format("the {} is out of range", type));
}

Result<int64_t> CheckDate(int64_t days) {
  if (days < kDaysMin || days > kDateDaysMax) return DateTimeOverflow("date");
  return days;
}

Result<int64_t> MakeTimestamp(int64_t days, int64_t micros) {
  const auto [more_days, rest] = SplitDays(micros);
  days += more_days;
  if (days < kDaysMin || days > kTimestampDaysMax) return DateTimeOverflow("timestamp");
  return days * kMicrosPerDay + rest;
}

Result<int64_t> AddInterval(int64_t timestamp, const Interval& interval) {
  if (IsInfinite(timestamp)) return timestamp;
  const auto [days, clock] = SplitDays(timestamp);
  const CivilDate date = ToCivil(days);
  // The day stays, unless the new month is too short for it.
  const absl::CivilMonth month = absl::CivilMonth(date.year, date.month) + interval.months;
  const absl::CivilDay day =
      std::min(absl::CivilDay(month) + (date.day - 1), absl::CivilDay(month + 1) - 1);
  const auto [more_days, micros] = SplitDays(interval.micros);
  return MakeTimestamp(day - kDayZero + interval.days + more_days, clock + micros);
}

Result<int64_t> ParseMoment(std::string_view text, Scalar type) {
  std::string lower = Lowercase(Trim(text));
  if (type != Scalar::kTime) {
    if (lower == "infinity") return INT64_MAX;
    if (lower == "-infinity") return INT64_MIN;
    if (lower == "epoch") lower = "1970-01-01";
  }
  MomentReader reader(lower);
  CivilDate date;
  if (type != Scalar::kTime || !reader.AtClock()) date = reader.Date();
  bool before_christ = reader.Word("bc");
  const bool has_clock = reader.Word("t") || reader.AtClock() || type == Scalar::kTime;
  const std::optional<int64_t> clock = has_clock ? reader.Clock() : 0;
  before_christ |= reader.Word("bc");
  const int64_t zone = reader.Zone();
  before_christ |= !reader.Word("ad") && reader.Word("bc");
  if (!reader.ok() || !reader.done()) return NotAMoment(sqlstate::kBadDateTime, text, type);

  const bool has_year = date.year != 0;
  if (before_christ) date.year = 1 - date.year;
  const absl::CivilDay day(date.year, date.month, date.day);
  if (!clock || !has_year || day.month() != date.month || day.day() != date.day) {
    return NotAMoment(sqlstate::kDateTimeOverflow, text, type);
  }
  if (type == Scalar::kTime) return *clock;
  if (type == Scalar::kDate) return CheckDate(day - kDayZero);
  return MakeTimestamp(day - kDayZero, type == Scalar::kTimestampTz ? *clock - zone : *clock);
}

void AppendMoment(int64_t moment, Scalar type, std::string& out) {
  if (type == Scalar::kTime) return AppendClock(moment, out);
  if (IsInfinite(moment)) {
    out += moment < 0 ? "-infinity" : "infinity";
    return;
  }
  const CivilDate date = ToCivil(type == Scalar::kDate ? moment : SplitDays(moment).first);
  fmt::format_to(std::back_inserter(out), "{:04}-{:02}-{:02}",
                 date.year > 0 ? date.year : 1 - date.year, date.month, date.day);
  if (type != Scalar::kDate) AppendClock(SplitDays(moment).second, out += ' ');
  if (type == Scalar::kTimestampTz) out += "+00";
  if (date.year <= 0) out += " BC";
}

void AppendClock(uint64_t micros, std::string& out) {
  fmt::format_to(std::back_inserter(out), "{:02}:{:02}:{:02}.{:06}", micros / kMicrosPerHour,
                 micros / kMicrosPerMinute % 60, micros / kMicrosPerSecond % 60,
                 micros % kMicrosPerSecond);
  out.erase(out.find_last_not_of('0') + 1);
  if (out.ends_with('.')) out.pop_back();
}

}  // namespace tidemark::sql
