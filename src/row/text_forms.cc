#include "row/text_forms.h"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/text.h"

namespace tidemark::text_forms {
namespace {

// Removes a run of digits, and returns its value. The largest that PostgreSQL writes, an interval's
// hours, fits in 32 bits. A larger value from elsewhere wraps around, so that no sum of the results
// overflows.
int64_t TakeDigits(std::string_view& text) {
  uint32_t value = 0;
  size_t size = 0;
  for (; size < text.size() && IsDigit(text[size]); ++size) value = value * 10 + (text[size] - '0');
  text.remove_prefix(size);
  return value;
}

// Removes `separator` and two digits, and returns their value. Returns zero if they do not come
// next.
int TakePair(char separator, std::string_view& text) {
  if (text.size() < 3 || text[0] != separator) return 0;
  const int value = (text[1] - '0') * 10 + (text[2] - '0');
  text.remove_prefix(3);
  return value;
}

// Removes a leading sign, if there is one, and returns whether it was a minus.
bool TakeSign(std::string_view& text) {
  return !ConsumePrefix(text, "+") && ConsumePrefix(text, "-");
}

}  // namespace

// Counts in years that start in March, so that a leap day ends its year. The count starts before
// PostgreSQL's first date.
int64_t Moment::UnixDays() const {
  constexpr int64_t kYearsBack = 4800;
  constexpr int64_t kDayZero = 2'472'632;
  const int64_t years = year + kYearsBack - (month < 3 ? 1 : 0);
  const int months = (month + 9) % 12;
  return years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 + day - 1 -
         kDayZero;
}

std::optional<int64_t> Moment::UnixMicros() const {
  int64_t micros = 0;
  if (__builtin_mul_overflow(UnixDays(), kMicrosPerDay, &micros) ||
      __builtin_add_overflow(micros, micros_of_day, &micros)) {
    return std::nullopt;
  }
  return micros;
}

std::optional<Moment> ReadMoment(std::string_view text) {
  if (text.empty() || !IsDigit(text.front())) return std::nullopt;
  Moment moment{.year = TakeDigits(text)};
  moment.month = TakePair('-', text);
  moment.day = TakePair('-', text);
  if (text.ends_with('C')) moment.year = 1 - moment.year;
  if (ConsumePrefix(text, " ")) moment.micros_of_day = static_cast<int64_t>(TakeClock(text));
  return moment;
}

uint64_t TakeClock(std::string_view& text) {
  std::string_view rest = text;  // A local copy can stay in registers.
  uint64_t seconds = TakeDigits(rest) * 3600;
  seconds += uint64_t{60} * TakePair(':', rest);
  seconds += TakePair(':', rest);
  uint64_t fraction = 0;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    const size_t size = rest.size();
    fraction = TakeDigits(rest);
    for (size_t digits = size - rest.size(); digits < 6; ++digits) fraction *= 10;
  }
  text = rest;
  return seconds * kMicrosPerSecond + fraction;
}

std::optional<int64_t> MicrosReader::Read(std::string_view text) {
  const bool is_plain =
      text.size() > day_.size() && text[day_.size() - 1] == ' ' && !text.ends_with('C');
  if (is_plain && std::memcmp(text.data(), day_.data(), day_.size()) == 0) {
    text.remove_prefix(day_.size());
    return static_cast<int64_t>(day_micros_ + TakeClock(text));
  }
  const std::optional<Moment> moment = ReadMoment(text);
  if (!moment) return std::nullopt;
  if (is_plain) {
    std::memcpy(day_.data(), text.data(), day_.size());
    day_micros_ = static_cast<uint64_t>(moment->UnixDays()) * kMicrosPerDay;
  }
  return moment->UnixMicros();
}

int64_t ReadTimeWithZone(std::string_view text) {
  const auto local = static_cast<int64_t>(TakeClock(text) % kMicrosPerDay);
  const bool is_west = TakeSign(text);
  const auto offset = static_cast<int64_t>(TakeClock(text) % kMicrosPerDay);
  return (local + (is_west ? offset : -offset) + kMicrosPerDay) % kMicrosPerDay;
}

std::optional<Interval> ReadInterval(std::string_view text) {
  if (text.ends_with("infinity")) return std::nullopt;
  Interval interval;
  while (!text.empty()) {
    const bool is_negative = TakeSign(text);
    if (text.find(':') < text.find(' ')) {
      const uint64_t micros = TakeClock(text);
      interval.micros = static_cast<int64_t>(is_negative ? -micros : micros);
      break;
    }
    const int64_t count = TakeDigits(text) * (is_negative ? -1 : 1);
    if (text.starts_with(" d")) {
      interval.days = count;
    } else {
      interval.months += text.starts_with(" y") ? 12 * count : count;
    }
    const size_t space = text.find(' ', 1);
    text.remove_prefix(space == std::string_view::npos ? text.size() : space + 1);
  }
  return interval;
}

void AppendBytea(std::string_view text, Bytes& out) {
  const auto nibble = [](char digit) { return (digit & 0xF) + 9 * (digit >> 6); };
  const size_t size = text.size() < 2 ? 0 : text.size() / 2 - 1;
  char* to = out.Room(size);
  for (size_t at = 0; at < size; ++at) {
    to[at] = static_cast<char>(nibble(text[2 * at + 2]) * 16 + nibble(text[2 * at + 3]));
  }
  out.Advance(size);
}

void UnscaledWriter::MultiplyAndAdd(uint32_t factor, uint32_t term) {
  uint64_t carry = term;
  for (uint32_t& word : words_) {
    carry += uint64_t{word} * factor;
    word = static_cast<uint32_t>(carry);
    carry >>= 32;
  }
  if (carry != 0) words_.push_back(static_cast<uint32_t>(carry));
}

std::string_view UnscaledWriter::Write(std::string_view number, int scale) {
  const size_t point = number.size() - scale - 1;
  const bool has_scale = scale == 0 ? number.find('.') == std::string_view::npos
                                    : point < number.size() && number[point] == '.';
  if (number.size() > 18 || !has_scale) return WriteAny(number, scale);
  int64_t value = 0;
  for (const char c : number) value = IsDigit(c) ? value * 10 + (c - '0') : value;
  if (number.starts_with('-')) value = -value;
  const size_t size = std::bit_width(static_cast<uint64_t>(value ^ (value >> 63))) / 8 + 1;
  const uint64_t big_endian = htobe64(value);
  char* to = bytes_.Room(sizeof big_endian);
  std::memcpy(to, &big_endian, sizeof big_endian);
  return {to + sizeof big_endian - size, size};
}

std::string_view UnscaledWriter::WriteAny(std::string_view number, int scale) {
  const bool is_negative = ConsumePrefix(number, "-");
  const size_t point = std::min(number.find('.'), number.size());
  words_.clear();
  uint32_t factor = 1;
  uint32_t term = 0;
  for (int64_t place = 0; place < static_cast<int64_t>(point) + scale; ++place) {
    const size_t at = place + (static_cast<size_t>(place) >= point ? 1 : 0);
    term = term * 10 + (at < number.size() ? number[at] - '0' : 0);
    factor *= 10;
    if (factor == 1'000'000'000) MultiplyAndAdd(std::exchange(factor, 1), std::exchange(term, 0));
  }
  MultiplyAndAdd(factor, term);
  words_.push_back(0);  // For the sign.

  const size_t size = 4 * words_.size();
  char* const end = bytes_.Room(size) + size;
  char* first = end;
  uint64_t carry = is_negative ? 1 : 0;
  for (const uint32_t word : words_) {
    carry += is_negative ? ~word : word;
    for (int byte = 0; byte < 4; ++byte, carry >>= 8) *--first = static_cast<char>(carry);
  }
  const auto repeats_sign = [](const char* at) {
    return at[0] == ((at[1] & 0x80) != 0 ? '\xFF' : 0);
  };
  while (first + 1 != end && repeats_sign(first)) ++first;
  return {first, end};
}

}  // namespace tidemark::text_forms
