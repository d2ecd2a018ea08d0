#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/wait.h"
#include "sql/expr/builtin.h"
#include "sql/sqlstate.h"
#include "sql/value/cast.h"
#include "sql/value/datetime.h"
#include "sql/value/numeric.h"

namespace tidemark::sql {
namespace {

using enum Scalar;

// Months and days are rounded to doubles, so that 10 months times 0.7 is 7, and not just under.
Result<Interval> Scale(const Interval& interval, double factor) {
  return MakeInterval(interval.months * factor, interval.days * factor,
                      static_cast<long double>(interval.micros) * factor);
}

template <int kSign>
Result<Value> AddIntervals(const Call& in) {
  const Interval& left = in[0].interval();
  const Interval& right = in[1].interval();
  const long double sign = kSign;
  return ToValue(MakeInterval(left.months + sign * right.months, left.days + sign * right.days,
                              left.micros + sign * right.micros));
}

Result<Value> DivideInterval(const Call& in) {
  const double divisor = in[1].real();
  if (divisor == 0) return numeric::DivisionByZero();
  const Interval& whole = in[0].interval();
  return ToValue(MakeInterval(whole.months / divisor, whole.days / divisor,
                              static_cast<long double>(whole.micros) / divisor));
}

// Adds to, or subtracts from, a date, a time or a timestamp, which is the argument at `kMoment`.
template <int kSign, size_t kMoment = 0>
Result<Value> Shift(const Call& in) {
  const DataType type = in.expr.type;
  TM_ASSIGN(Value moment,
            Cast(in[kMoment], in.expr.args[kMoment].type, type, CastContext::kImplicit));
  if (IsInfinite(moment.integer())) return moment;
  if (type.Is(kDate)) {
    return ToValue(CheckDate(moment.integer() + kSign * in[1 - kMoment].integer()));
  }
  TM_ASSIGN(const Interval step, Scale(in[1 - kMoment].interval(), kSign));
  if (!type.Is(kTime)) return ToValue(AddInterval(moment.integer(), step));
  return Value(SplitDays(moment.integer() + step.micros % kMicrosPerDay).second);
}

Result<Value> Between(const Call& in) {
  int64_t gap = 0;
  if (IsInfinite(in[0].integer()) || IsInfinite(in[1].integer()) ||
      __builtin_sub_overflow(in[0].integer(), in[1].integer(), &gap)) {
    return DateTimeOverflow("difference");
  }
  if (in.expr.type.Is(kInt4)) return Value(gap);
  if (in.expr.args[0].type.Is(kTime)) return Value(Interval{.micros = gap});
  return Value(Interval{0, static_cast<int32_t>(gap / kMicrosPerDay), gap % kMicrosPerDay});
}

Error UnknownUnit(std::string_view unit, std::string_view valid) {
  return SqlError(sqlstate::kBadParameterValue,
                  fmt::format("the unit \"{}\" is not known here", Abbreviate(unit, 40)),
                  fmt::format("use {}", valid));
}

// The day of the week, from Sunday as zero. 2000 began on a Saturday.
int64_t WeekdayOf(int64_t days) { return (days % 7 + 13) % 7; }

Result<Value> Truncate(const Call& in) {
  const std::string unit = Lowercase(in[0].text());
  if (IsInfinite(in[1].integer())) return in[1];
  const auto [days, clock] = SplitDays(in[1].integer());
  for (const auto& [name, step] : {std::pair{"second", kMicrosPerSecond},
                                   {"minute", kMicrosPerMinute},
                                   {"hour", kMicrosPerHour},
                                   {"day", kMicrosPerDay}}) {
    if (unit == name) return ToValue(MakeTimestamp(days, clock / step * step));
  }
  if (unit == "week") return ToValue(MakeTimestamp(days - WeekdayOf(days - 1), 0));
  const CivilDate date = ToCivil(days);
  for (const auto& [name, months] : {std::pair{"month", 1}, {"quarter", 3}, {"year", 12}}) {
    if (unit != name) continue;
    return ToValue(MakeTimestamp(ToDays({date.year, (date.month - 1) / months * months + 1}), 0));
  }
  return UnknownUnit(unit, "second, minute, hour, day, week, month, quarter or year");
}

// Returns the sum as a numeric of seconds, with six decimal places.
Result<Value> Seconds(int64_t seconds, int64_t micros) {
  TM_ASSIGN(const std::string fraction, numeric::Parse(fmt::format("{}e-6", micros)));
  return ToValue(numeric::Add(std::to_string(seconds), fraction));
}

Result<Value> Extract(const Call& in) {
  constexpr int64_t kSecondsPerDay = kMicrosPerDay / kMicrosPerSecond;
  const auto whole = [](int64_t number) { return Value(std::to_string(number)); };
  const std::string unit = Lowercase(in[0].text());
  const DataType type = in.expr.args[1].type;
  int64_t clock = 0;
  if (type.Is(kInterval)) {
    const auto [months, days, micros] = in[1].interval();
    if (unit == "year") return whole(months / 12);
    if (unit == "month") return whole(months % 12);
    if (unit == "day") return whole(days);
    const int64_t quarter_days =
        months / 12 * int64_t{1461} + (months % 12 * int64_t{30} + days) * 4;
    if (unit == "epoch") return Seconds(quarter_days * (kSecondsPerDay / 4), micros);
    clock = micros;
  } else if (const int64_t moment = in[1].integer(); IsInfinite(moment)) {
    if (unit != "epoch" && unit != "year") return Value();
    return Value(std::string_view(moment < 0 ? "-Infinity" : "Infinity"));
  } else if (type.Is(kTime)) {
    if (unit == "epoch") return Seconds(0, moment);
    clock = moment;
  } else {
    const int64_t days = type.Is(kDate) ? moment : SplitDays(moment).first;
    clock = type.Is(kDate) ? 0 : SplitDays(moment).second;
    const CivilDate date = ToCivil(days);
    if (unit == "year") return whole(date.year > 0 ? date.year : date.year - 1);
    if (unit == "month") return whole(date.month);
    if (unit == "day") return whole(date.day);
    if (unit == "dow") return whole(WeekdayOf(days));
    const int64_t midnight = days * kSecondsPerDay - kUnixEpochMicros / kMicrosPerSecond;
    if (unit == "epoch") return type.Is(kDate) ? whole(midnight) : Seconds(midnight, clock);
  }
  if (unit == "hour") return whole(clock / kMicrosPerHour);
  if (unit == "minute") return whole(clock / kMicrosPerMinute % 60);
  if (unit == "second") return Seconds(0, clock % kMicrosPerMinute);
  return UnknownUnit(unit, "year, month, day, dow, hour, minute, second or epoch");
}

Result<Value> FromUnixSeconds(const Call& in) {
  const double seconds = in[0].real();
  if (std::isinf(seconds)) return Value(seconds < 0 ? INT64_MIN : INT64_MAX);
  if (!(std::abs(seconds) < 9e12)) return DateTimeOverflow("timestamp");
  return ToValue(MakeTimestamp(0, std::llrint((seconds + kUnixEpochMicros / 1e6) * 1e6)));
}

Result<Value> Pause(const Call& in) {
  const double seconds = in[0].real() > 0 ? std::min(in[0].real(), 1e9) : 0;
  TM_TRY(Sleep(Duration(std::llround(seconds * 1e9)), in.stop));
  return Value(std::string());
}

constexpr auto kTimeBuiltins = std::to_array<Builtin>({
    {"+", kInterval, {kInterval, kInterval}, AddIntervals<1>},
    {"-", kInterval, {kInterval, kInterval}, AddIntervals<-1>},
    {"-", kInterval, {kInterval}, TM_FN(ToValue(Scale(in[0].interval(), -1)))},
    {"*", kInterval, {kInterval, kFloat8}, TM_FN(ToValue(Scale(in[0].interval(), in[1].real())))},
    {"*", kInterval, {kFloat8, kInterval}, TM_FN(ToValue(Scale(in[1].interval(), in[0].real())))},
    {"/", kInterval, {kInterval, kFloat8}, DivideInterval},
    {"+", kDate, {kDate, kInt4}, Shift<1>},
    {"+", kDate, {kInt4, kDate}, Shift<1, 1>},
    {"-", kDate, {kDate, kInt4}, Shift<-1>},
    {"-", kInt4, {kDate, kDate}, Between},
    {"+", kTimestamp, {kDate, kInterval}, Shift<1>},
    {"+", kTimestamp, {kInterval, kDate}, Shift<1, 1>},
    {"-", kTimestamp, {kDate, kInterval}, Shift<-1>},
    {"+", kTimestamp, {kTimestamp, kInterval}, Shift<1>},
    {"+", kTimestamp, {kInterval, kTimestamp}, Shift<1, 1>},
    {"-", kTimestamp, {kTimestamp, kInterval}, Shift<-1>},
    {"-", kInterval, {kTimestamp, kTimestamp}, Between},
    {"+", kTimestampTz, {kTimestampTz, kInterval}, Shift<1>},
    {"+", kTimestampTz, {kInterval, kTimestampTz}, Shift<1, 1>},
    {"-", kTimestampTz, {kTimestampTz, kInterval}, Shift<-1>},
    {"-", kInterval, {kTimestampTz, kTimestampTz}, Between},
    {"+", kTime, {kTime, kInterval}, Shift<1>},
    {"+", kTime, {kInterval, kTime}, Shift<1, 1>},
    {"-", kTime, {kTime, kInterval}, Shift<-1>},
    {"-", kInterval, {kTime, kTime}, Between},
    {"date_trunc", kTimestamp, {kText, kTimestamp}, Truncate},
    {"date_trunc", kTimestampTz, {kText, kTimestampTz}, Truncate},
    {"extract", kNumeric, {kText, kDate}, Extract},
    {"extract", kNumeric, {kText, kTimestampTz}, Extract},
    {"extract", kNumeric, {kText, kTime}, Extract},
    {"extract", kNumeric, {kText, kInterval}, Extract},
    {"to_timestamp", kTimestampTz, {kFloat8}, FromUnixSeconds},
    {"clock_timestamp", kTimestampTz, {}, TM_FN(Value(ToMicros(Timestamp::Now()))), true},
    {"pg_sleep", kText, {kFloat8}, Pause, true},
});

}  // namespace

std::span<const Builtin> TimeBuiltins() { return kTimeBuiltins; }

}  // namespace tidemark::sql
