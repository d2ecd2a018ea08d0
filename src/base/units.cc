#include "base/units.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <span>

#include "base/text.h"

namespace tidemark {
namespace {

struct Unit {
  std::string_view name;
  double scale;
};

constexpr std::array<Unit, 7> kDurationUnits{
    {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}}};
constexpr std::array<Unit, 10> kByteUnits{{{"", 1},
                                           {"b", 1},
                                           {"kb", 0x1p10},
                                           {"kib", 0x1p10},
                                           {"mb", 0x1p20},
                                           {"mib", 0x1p20},
                                           {"gb", 0x1p30},
                                           {"gib", 0x1p30},
                                           {"tb", 0x1p40},
                                           {"tib", 0x1p40}}};

// Takes a number and its unit from the front of `text`.
std::optional<double> TakeQuantity(std::string_view& text, std::span<const Unit> units) {
  double number = 0;
  const auto [stop, problem] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  if (problem != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
  text.remove_prefix(stop - text.data());
  ConsumePrefix(text, " ");
  const std::string name = Lowercase(text.substr(0, text.find_first_of("0123456789.")));
  text.remove_prefix(name.size());
  for (const Unit& unit : units) {
    if (unit.name == name) return number * unit.scale;
  }
  return std::nullopt;
}

}  // namespace

Result<Duration> ParseDuration(std::string_view text) {
  constexpr double kTenYears = 10 * 366 * 24 * 3600e9;
  if (text == "0") return Duration::zero();
  double nanos = 0;
  std::string_view rest = text;
  do {
    const auto part = TakeQuantity(rest, kDurationUnits);
    if (!part || nanos + *part > kTenYears) {
      return Error{fmt::format("'{}' is not a duration of up to ten years", Abbreviate(text, 40)),
                   "write a number and a unit, such as '500ms', '10s' or '1h30m'"};
    }
    nanos += *part;
  } while (!rest.empty());
  return Duration(std::llround(nanos));
}

Result<size_t> ParseBytes(std::string_view text) {
  std::string_view rest = text;
  const auto bytes = TakeQuantity(rest, kByteUnits);
  if (!bytes || !rest.empty() || *bytes < 1 || *bytes > 0x1p50) {
    return Error{fmt::format("'{}' is not a size from 1B to 1024TB", Abbreviate(text, 40)),
                 "write a number and a unit, such as 512KB, 16MB or 2GB"};
  }
  return static_cast<size_t>(*bytes);
}

std::string FormatDuration(Duration duration) {
  const int64_t seconds = std::chrono::round<std::chrono::seconds>(duration).count();
  if (seconds < 60) return fmt::format("{}s", seconds);
  const bool has_hours = seconds >= 3600;
  const int64_t count = has_hours ? seconds / 60 : seconds;
  const std::string whole = fmt::format("{}{}", count / 60, has_hours ? 'h' : 'm');
  return count % 60 == 0 ? whole : fmt::format("{}{}{}", whole, count % 60, has_hours ? 'm' : 's');
}

std::string FormatBytes(size_t bytes) {
  constexpr std::array kNames{"B", "KB", "MB", "GB", "TB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kNames.size(); ++unit) amount /= 1024;
  return fmt::format("{:.4g}{}", amount, kNames[unit]);
}

}  // namespace tidemark
