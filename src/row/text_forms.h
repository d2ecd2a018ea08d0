#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/bytes.h"

// Readers for the text that the sources print, which has one spelling for each value, in UTC.
// Unlike the parsers for SQL, they allocate nothing. Those that return an optional return nothing
// for an infinity.
namespace tidemark::text_forms {

inline constexpr int64_t kMicrosPerSecond = 1'000'000;
inline constexpr int64_t kMicrosPerDay = 86'400 * kMicrosPerSecond;

// A calendar date with a time of day. The year 0 is 1 BC.
struct Moment {
  int64_t year = 0;
  int month = 0;
  int day = 0;
  int64_t micros_of_day = 0;

  int64_t UnixDays() const;
  // Returns nothing for the last 30 years of PostgreSQL's range, which do not fit in 64 bits.
  std::optional<int64_t> UnixMicros() const;
};

// Reads a date or a timestamp, such as "2026-05-28" or "0044-03-15 12:00:00.25+00 BC".
std::optional<Moment> ReadMoment(std::string_view text);

// Reads timestamps as Unix microseconds. It caches the last day, which neighbouring rows mostly
// share. For one thread.
class MicrosReader {
 public:
  std::optional<int64_t> Read(std::string_view text);

 private:
  std::array<char, 11> day_{};  // "2026-05-28 "
  uint64_t day_micros_ = 0;
};

// Removes a time such as "20:26:40.25", with any number of hours, from the start of `text`, and
// returns it in microseconds.
uint64_t TakeClock(std::string_view& text);

// Reads a time such as "20:26:40.25+02" as microseconds of the day in UTC.
int64_t ReadTimeWithZone(std::string_view text);

struct Interval {
  int64_t months = 0;
  int64_t days = 0;
  int64_t micros = 0;
};

// Reads an interval such as "1 year 2 mons -3 days +04:05:06".
std::optional<Interval> ReadInterval(std::string_view text);

inline int64_t ReadInteger(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  uint64_t size = 0;
  for (size_t at = is_negative ? 1 : 0; at < text.size(); ++at) size = size * 10 + (text[at] - '0');
  return static_cast<int64_t>(is_negative ? -size : size);
}

// Appends the bytes that a bytea's text, such as "\x00ff", stands for.
void AppendBytea(std::string_view text, Bytes& out);

// A finite number ends in a digit, and NaN and the infinities do not.
inline bool IsFinite(std::string_view number) {
  return !number.empty() && number.back() >= '0' && number.back() <= '9';
}

// Turns decimals into integers, in the fewest bytes of big-endian two's complement. For one thread.
class UnscaledWriter {
 public:
  // Returns the bytes of `number` times ten to the `scale`, which must be a whole number. They are
  // valid until the next call.
  std::string_view Write(std::string_view number, int scale);

 private:
  std::string_view WriteAny(std::string_view number, int scale);
  void MultiplyAndAdd(uint32_t factor, uint32_t term);

  std::vector<uint32_t> words_;  // The least significant word comes first.
  Bytes bytes_;
};

}  // namespace tidemark::text_forms
