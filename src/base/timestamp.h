#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace tidemark {

// A hybrid logical clock reading. The default value is before every real one.
struct Timestamp {
  static constexpr int32_t kLogicalMax = std::numeric_limits<int32_t>::max();

  int64_t wall_nanos = 0;  // Since the Unix epoch.
  int32_t logical = 0;

  static Timestamp Now();

  auto operator<=>(const Timestamp&) const = default;
  bool is_zero() const { return *this == Timestamp{}; }

  // One tick later or earlier. The counter carries into the nanoseconds.
  Timestamp Next() const;
  Timestamp Prev() const;

  // "1780000000250000000.0000000003"
  std::string ToString() const;
  // "2026-05-28 20:26:40.250 UTC"
  std::string ToReadable() const;
  // Formats the wall time's whole seconds, in UTC, with a strftime pattern.
  std::string FormatUtc(const char* pattern) const;

  // Reads the form of ToString(), or plain nanoseconds.
  static std::optional<Timestamp> Parse(std::string_view text);
  // Reads "2026-05-28", optionally followed by "[T ]20:26[:40[.25]][Z|+02|+02:00]". The default
  // zone is UTC.
  static std::optional<Timestamp> ParseDate(std::string_view text);
};

}  // namespace tidemark
