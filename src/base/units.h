#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tidemark {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::steady_clock::time_point;

inline Instant MonotonicNow() { return std::chrono::steady_clock::now(); }

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

// "500ms", "1.5s", "1h30m". At most ten years.
Result<Duration> ParseDuration(std::string_view text);
// "4096", "16MB", "1.5GiB". KB and KiB both mean 1024 bytes, as in PostgreSQL. At most 1024TB.
Result<size_t> ParseBytes(std::string_view text);
inline Result<size_t> ParseBytesOrZero(std::string_view text) {
  return text == "0" ? 0 : ParseBytes(text);
}
std::string FormatBytes(size_t bytes);
// "1h30m", "45s": to the second, and with the two largest units.
std::string FormatDuration(Duration duration);

}  // namespace tidemark
