#include "source/postgres/lsn.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tidemark::pg {

std::string Lsn::ToString() const {
  return fmt::format("{:X}/{:X}", value >> 32, value & UINT32_MAX);
}

std::optional<Lsn> Lsn::Parse(std::string_view text) {
  const auto halves = Split(text, '/');
  if (halves.size() != 2) return std::nullopt;
  const auto high = ParseNumber<uint32_t>(halves[0], 16);
  const auto low = ParseNumber<uint32_t>(halves[1], 16);
  if (!high || !low) return std::nullopt;
  return Lsn{uint64_t{*high} << 32 | *low};
}

}  // namespace tidemark::pg
