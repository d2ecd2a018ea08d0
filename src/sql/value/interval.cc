// The text forms of an interval.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "sql/sqlstate.h"
#include "sql/value/datetime.h"

namespace tidemark::sql {
namespace {

// A long double's 64-bit mantissa holds every count of microseconds exactly.
using Amount = long double;

struct Unit {
  std::string_view names;  // Each name has a space before and after it.
  int64_t months = 0;
  int64_t days = 0;
  int64_t micros = 0;
};

constexpr auto kUnits = std::to_array<Unit>({
    {.names = " microsecond microseconds us usec usecs ", .micros = 1},
    {.names = " millisecond milliseconds ms msec msecs ", .micros = 1000},
    {.names = " second seconds s sec secs ", .micros = kMicrosPerSecond},
    {.names = " minute minutes m min mins ", .micros = kMicrosPerMinute},
    {.names = " hour hours h hr hrs ", .micros = kMicrosPerHour},
    {.names = " day days d ", .days = 1},
    {.names = " week weeks w ", .days = 7},
    {.names = " month months mon mons ", .months = 1},
    {.names = " year years y yr yrs ", .months = 12},
    {.names = " decade decades ", .months = 120},
    {.names = " century centuries ", .months = 1200},
    {.names = " millennium millennia ", .months = 12000},
});

// Reads an interval from lower-case text, in PostgreSQL's form or in ISO 8601's.
class IntervalReader {
 public:
  explicit IntervalReader(std::string_view text) : rest_(text) {}

  bool Read() { return ConsumePrefix(rest_, "p") ? ReadIso() : ReadWords(); }

  Result<Interval> Total() const {
    const int sign = ago_ ? -1 : 1;
    return MakeInterval(sign * months_, sign * days_, sign * micros_);
  }

 private:
  bool ReadIso() {
    bool in_clock = false;
    do {
      in_clock |= ConsumePrefix(rest_, "t");
      const auto count = Number();
      const std::string_view unit = rest_.substr(0, 1);
      rest_.remove_prefix(unit.size());
      if (!count || !Add(*count, unit == "m" && !in_clock ? "month" : unit)) return false;
    } while (!rest_.empty());
    return true;
  }

  bool ReadWords() {
    Skip("@");
    do {
      const auto count = Number();
      if (!count || !(rest_.starts_with(':') ? ReadClock(*count) : ReadUnit(*count))) return false;
      Skip(",");
      ago_ = rest_ == "ago";
    } while (!rest_.empty() && !ago_);
    return true;
  }

  bool ReadUnit(Amount count) {
    rest_ = Trim(rest_);
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" ,+-.0123456789"));
    rest_.remove_prefix(word.size());
    // Without a unit, a number is days before a clock, and seconds at the end.
    const bool before_clock = rest_.find(':') < rest_.find(' ');
    return Add(count, !word.empty() ? word : rest_.empty() ? "s" : before_clock ? "d" : "");
  }

  bool ReadClock(Amount hours) {
    if (hours != std::trunc(hours) || !Add(hours, "h")) return false;
    for (const std::string_view unit : {"m", "s"}) {
      if (!ConsumePrefix(rest_, ":")) break;
      const auto count = Number();
      if (!count || *count < 0 || *count >= (unit == "m" ? 60 : 61)) return false;
      if (unit == "m" && *count != std::trunc(*count)) return false;
      if (!Add(std::copysign(*count, hours), unit)) return false;
    }
    return true;
  }

  // Returns false for an unknown unit, or for a unit that the text has used before.
  bool Add(Amount count, std::string_view name) {
    const auto* unit = std::ranges::find_if(kUnits, [&](const Unit& candidate) {
      return candidate.names.find(fmt::format(" {} ", name)) != std::string_view::npos;
    });
    if (unit == kUnits.end() || std::exchange(seen_[unit - kUnits.begin()], true)) return false;
    months_ += unit->months > 1 ? std::rint(count * unit->months) : count * unit->months;
    days_ += count * unit->days;
    micros_ += count * unit->micros;
    return true;
  }

  std::optional<Amount> Number() {
    ConsumePrefix(rest_, "+");
    Amount number = 0;
    const auto [end, problem] =
        std::from_chars(rest_.begin(), rest_.end(), number, std::chars_format::fixed);
    if (problem != std::errc() || !std::isfinite(number)) return std::nullopt;
    rest_.remove_prefix(end - rest_.begin());
    return number;
  }

  void Skip(std::string_view mark) {
    ConsumePrefix(rest_, mark);
    rest_ = Trim(rest_);
  }

  std::string_view rest_;
  Amount months_ = 0;
  Amount days_ = 0;
  Amount micros_ = 0;
  bool ago_ = false;
  std::array<bool, kUnits.size()> seen_{};
};

// Rounding makes a third of three days come out as a whole day.
Amount RoundToSixPlaces(Amount amount) { return std::rint(amount * 1e6L) / 1e6L; }

}  // namespace

Result<Interval> MakeInterval(Amount months, Amount days, Amount micros) {
  const Amount month_days = RoundToSixPlaces((months - std::trunc(months)) * 30);
  Amount day_micros =
      std::rint((days - std::trunc(days) + month_days - std::trunc(month_days)) * kMicrosPerDay);
  const Amount carried = std::trunc(day_micros / kMicrosPerDay);
  day_micros -= carried * kMicrosPerDay;
  days = std::trunc(days) + std::trunc(month_days) + carried;
  micros = std::rint(micros + day_micros);
  if (!(months >= INT32_MIN && months <= INT32_MAX && days >= INT32_MIN && days <= INT32_MAX &&
        micros >= INT64_MIN && micros <= INT64_MAX)) {
    return DateTimeOverflow("interval");
  }
  return Interval{static_cast<int32_t>(months), static_cast<int32_t>(days),
                  static_cast<int64_t>(micros)};
}

Result<Interval> ParseInterval(std::string_view text) {
  const std::string lower = Lowercase(Trim(text));
  if (IntervalReader reader(lower); reader.Read()) return reader.Total();
  return SqlError(sqlstate::kBadDateTime,
                  fmt::format("\"{}\" is not an interval", Abbreviate(text, 60)),
                  "write it as 1 year 2 months 3 days 04:05:06, or as P1Y2M3DT4H5M6S");
}

void AppendInterval(const Interval& interval, std::string& out) {
  const size_t start = out.size();
  bool after_negative = false;
  const auto begin_field = [&](int64_t count) {
    if (out.size() > start) out += ' ';
    if (after_negative && count > 0) out += '+';
    after_negative = count < 0;
  };
  for (const auto& [count, unit] : {std::pair{interval.months / 12, "year"},
                                    {interval.months % 12, "mon"},
                                    {interval.days, "day"}}) {
    if (count == 0) continue;
    begin_field(count);
    fmt::format_to(std::back_inserter(out), "{} {}{}", count, unit, count == 1 ? "" : "s");
  }
  if (interval.micros == 0 && out.size() > start) return;
  begin_field(interval.micros);
  const auto bits = static_cast<uint64_t>(interval.micros);
  if (interval.micros < 0) out += '-';
  AppendClock(interval.micros < 0 ? -bits : bits, out);
}

}  // namespace tidemark::sql
