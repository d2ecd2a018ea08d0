#include "base/timestamp.h"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <ctime>

#include "base/text.h"

namespace tidemark {
namespace {

constexpr int64_t kNanosPerSecond = 1'000'000'000;

// Takes exactly `count` digits from the front of `text`, if their value is at most `max`.
std::optional<int> TakeDigits(std::string_view& text, size_t count, int max) {
  if (text.size() < count) return std::nullopt;
  const auto value = ParseNumber<uint16_t>(text.substr(0, count));
  if (!value || *value > max) return std::nullopt;
  text.remove_prefix(count);
  return *value;
}

// Reads ".25" as digits of a fraction that has `width` places.
std::optional<int64_t> TakeFraction(std::string_view& text, size_t width) {
  if (!ConsumePrefix(text, ".")) return 0;
  std::string digits(text.substr(0, text.find_first_not_of("0123456789")));
  if (digits.empty() || digits.size() > width) return std::nullopt;
  text.remove_prefix(digits.size());
  digits.resize(width, '0');
  return ParseNumber<int64_t>(digits);
}

std::optional<int64_t> ParseZoneSeconds(std::string_view text) {
  ConsumePrefix(text, " ");
  if (text.empty() || text == "Z" || text == "UTC") return 0;
  const bool west = ConsumePrefix(text, "-");
  if (!west && !ConsumePrefix(text, "+")) return std::nullopt;
  const auto hours = TakeDigits(text, 2, 15);
  ConsumePrefix(text, ":");
  const auto minutes = text.empty() ? 0 : TakeDigits(text, 2, 59);
  if (!hours || !minutes || !text.empty()) return std::nullopt;
  return (*hours * 3600 + *minutes * 60) * (west ? -1 : 1);
}

// Returns nanoseconds after midnight UTC. A zone's offset can make the result negative.
std::optional<int64_t> ParseTimeOfDay(std::string_view text) {
  if (text.empty()) return 0;
  if (!ConsumePrefix(text, "T") && !ConsumePrefix(text, " ")) return std::nullopt;
  const auto hours = TakeDigits(text, 2, 23);
  if (!hours || !ConsumePrefix(text, ":")) return std::nullopt;
  const auto minutes = TakeDigits(text, 2, 59);
  const auto seconds = ConsumePrefix(text, ":") ? TakeDigits(text, 2, 59) : 0;
  const auto nanos = TakeFraction(text, 9);
  const auto zone = ParseZoneSeconds(text);
  if (!minutes || !seconds || !nanos || !zone) return std::nullopt;
  return (*hours * 3600 + *minutes * 60 + *seconds - *zone) * kNanosPerSecond + *nanos;
}

}  // namespace

Timestamp Timestamp::Now() {
  return {std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count()};
}

Timestamp Timestamp::Next() const {
  return logical == kLogicalMax ? Timestamp{wall_nanos + 1, 0} : Timestamp{wall_nanos, logical + 1};
}

Timestamp Timestamp::Prev() const {
  return logical == 0 ? Timestamp{wall_nanos - 1, kLogicalMax} : Timestamp{wall_nanos, logical - 1};
}

std::string Timestamp::ToString() const { return fmt::format("{}.{:010}", wall_nanos, logical); }

std::string Timestamp::ToReadable() const {
  return fmt::format("{}.{:03} UTC", FormatUtc("%F %T"), wall_nanos % kNanosPerSecond / 1'000'000);
}

std::string Timestamp::FormatUtc(const char* pattern) const {
  const time_t seconds = wall_nanos / kNanosPerSecond;
  tm fields{};
  gmtime_r(&seconds, &fields);
  std::array<char, 64> text{};
  return {text.data(), strftime(text.data(), text.size(), pattern, &fields)};
}

std::optional<Timestamp> Timestamp::Parse(std::string_view text) {
  const std::string_view whole = text.substr(0, text.find('.'));
  text.remove_prefix(whole.size());
  const auto wall = ParseNumber<int64_t>(whole);
  const auto counter = TakeFraction(text, 10);
  if (!wall || *wall < 0 || !counter || *counter > kLogicalMax || !text.empty()) {
    return std::nullopt;
  }
  return Timestamp{*wall, static_cast<int32_t>(*counter)};
}

std::optional<Timestamp> Timestamp::ParseDate(std::string_view text) {
  const auto year = TakeDigits(text, 4, 2261);  // The last whole year that nanoseconds reach.
  if (!year || *year < 1970 || !ConsumePrefix(text, "-")) return std::nullopt;
  const auto month = TakeDigits(text, 2, 12);
  if (!month || !ConsumePrefix(text, "-")) return std::nullopt;
  const auto day = TakeDigits(text, 2, 31);
  const auto time = ParseTimeOfDay(text);
  if (!day || !time) return std::nullopt;
  const auto date = std::chrono::year(*year) / *month / *day;
  if (!date.ok()) return std::nullopt;
  return Timestamp{
      std::chrono::nanoseconds(std::chrono::sys_days(date).time_since_epoch()).count() + *time};
}

}  // namespace tidemark
