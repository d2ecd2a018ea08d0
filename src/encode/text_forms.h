#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/bytes.h"

// Readers for what the sources print, which is one spelling for each value, in UTC. Unlike the
// parsers for SQL they allocate nothing. Each gives nothing for an infinity.
namespace tidemark::text_forms {

inline constexpr int64_t kMicrosPerSecond = 1'000'000;
inline constexpr int64_t kMicrosPerDay = 86'400 * kMicrosPerSecond;

// The year 0 is 1 BC.
struct Moment {
  int64_t year = 0;
  int month = 0;
  int day = 0;
  int64_t micros_of_day = 0;

  int64_t UnixDays() const;
  // Nothing for PostgreSQL's last 30 years, which do not fit.
  std::optional<int64_t> UnixMicros() const;
};

// "2026-05-28", "0044-03-15 12:00:00.25+00 BC"
std::optional<Moment> ReadMoment(std::string_view text);

// Reads timestamps as Unix microseconds. Neighbouring rows mostly have the same day.
class MicrosReader {
 public:
  std::optional<int64_t> Read(std::string_view text);

 private:
  std::array<char, 11> day_{};  // "2026-05-28 "
  uint64_t day_micros_ = 0;
};

// Removes "20:26:40.25", with any number of hours, and returns its microseconds.
uint64_t TakeClock(std::string_view& text);

// The microseconds of the day in UTC, of "20:26:40.25+02".
int64_t ReadTimeWithZone(std::string_view text);

struct Interval {
  int64_t months = 0;
  int64_t days = 0;
  int64_t micros = 0;
};

// "1 year 2 mons -3 days +04:05:06"
std::optional<Interval> ReadInterval(std::string_view text);

inline int64_t ReadInteger(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  uint64_t size = 0;
  for (size_t at = is_negative ? 1 : 0; at < text.size(); ++at) size = size * 10 + (text[at] - '0');
  return static_cast<int64_t>(is_negative ? -size : size);
}

// Appends the bytes of "\x00ff".
void AppendBytea(std::string_view text, Bytes& out);

// Everything else that is printed for a number is NaN or an infinity.
inline bool IsFinite(std::string_view number) {
  return !number.empty() && number.back() >= '0' && number.back() <= '9';
}

// Turns decimals into integers, in the fewest bytes of big-endian two's complement.
class UnscaledWriter {
 public:
  // Of `number` times ten to the `scale`, which is whole. Valid until the next call.
  std::string_view Write(std::string_view number, int scale);

 private:
  std::string_view WriteAny(std::string_view number, int scale);
  void MultiplyAndAdd(uint32_t factor, uint32_t term);

  std::vector<uint32_t> words_;  // The lowest first.
  Bytes bytes_;
};

}  // namespace tidemark::text_forms
