#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tidemark::pg {

// A position in PostgreSQL's write-ahead log.
struct Lsn {
  uint64_t value = 0;

  auto operator<=>(const Lsn&) const = default;

  // "16/B374D848"
  std::string ToString() const;
  static std::optional<Lsn> Parse(std::string_view text);
};

}  // namespace tidemark::pg
