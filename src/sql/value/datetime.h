#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/timestamp.h"
#include "sql/value/value.h"

// Dates, times and intervals, as Value holds them. A "moment" is a date, a time or a timestamp. The
// time zone is always UTC.
namespace tidemark::sql {

inline constexpr int64_t kMicrosPerSecond = 1'000'000;
inline constexpr int64_t kMicrosPerMinute = 60 * kMicrosPerSecond;
inline constexpr int64_t kMicrosPerHour = 60 * kMicrosPerMinute;
inline constexpr int64_t kMicrosPerDay = 24 * kMicrosPerHour;
inline constexpr int64_t kUnixEpochMicros = -10957 * kMicrosPerDay;

inline bool IsInfinite(int64_t moment) { return moment == INT64_MIN || moment == INT64_MAX; }
inline int64_t ToMicros(Timestamp time) { return time.wall_nanos / 1000 + kUnixEpochMicros; }

// Whole days, rounded down, and the microseconds after them.
std::pair<int64_t, int64_t> SplitDays(int64_t micros);

// The year 0 is 1 BC.
struct CivilDate {
  int64_t year = 2000;
  int month = 1;
  int day = 1;
};

CivilDate ToCivil(int64_t days);
// A month or a day out of range carries over.
int64_t ToDays(CivilDate date);

// These three refuse a result outside PostgreSQL's range for the type.
Result<int64_t> CheckDate(int64_t days);
Result<int64_t> MakeTimestamp(int64_t days, int64_t micros);
Result<int64_t> AddInterval(int64_t timestamp, const Interval& interval);
Error DateTimeOverflow(std::string_view type);

// `type` is a date, a time or a timestamp. The year comes first, since other orders are ambiguous.
Result<int64_t> ParseMoment(std::string_view text, Scalar type);
void AppendMoment(int64_t moment, Scalar type, std::string& out);

// Reads PostgreSQL's form, "1 year 2 days 03:04:05", or ISO 8601's, "P1Y2DT3H4M5S".
Result<Interval> ParseInterval(std::string_view text);
void AppendInterval(const Interval& interval, std::string& out);
// Fractions of months and days move down into days and microseconds.
Result<Interval> MakeInterval(long double months, long double days, long double micros);

// Appends a time such as "03:04:05.5". The hours may be above 24.
void AppendClock(uint64_t micros, std::string& out);

}  // namespace tidemark::sql
