#include "base/framing.h"

#include <fmt/core.h>

#include "base/checksum.h"
#include "base/text.h"

namespace tidemark {
namespace {

std::string HexChecksum(std::string_view body) { return fmt::format("{:08x}", Crc32(body)); }

}  // namespace

std::string Frame(const StoredFormat& format, std::string_view body) {
  return fmt::format("{} {} {}\n{}", format.name, format.version, HexChecksum(body), body);
}

Result<std::optional<std::string_view>> Unframe(const StoredFormat& newest,
                                                std::string_view stored) {
  const size_t newline = stored.find('\n');
  const auto header = Split(stored.substr(0, newline), ' ');
  if (newline == std::string_view::npos || header.size() < 2 || header[0] != newest.name)
    return std::nullopt;
  const unsigned version = ParseNumber<unsigned>(header[1]).value_or(0);
  if (version > newest.version) {
    return Error{
        fmt::format("it has format {}, and this Tidemark reads up to {}", version, newest.version),
        "use the newer Tidemark that wrote it", Retry::kNever};
  }
  const std::string_view body = stored.substr(newline + 1);
  if (version == 0 || header.size() != 3 || header[2] != HexChecksum(body)) return std::nullopt;
  return body;
}

}  // namespace tidemark
