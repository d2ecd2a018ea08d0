#include "feed/stored_format.h"

#include <fmt/format.h>

#include "base/checksum.h"
#include "base/dump_json.h"
#include "base/text.h"

namespace tidemark {
namespace {

constexpr std::string_view kMagic = "tidemark-feed";
constexpr unsigned kFormatVersion = 1;

std::string ChecksumOf(std::string_view body) { return fmt::format("{:08x}", Crc32(body)); }

}  // namespace

Error StoredIsDamaged() {
  return {"it is damaged",
          "restore it from a copy; or drop the feed's slot with tidemark drop --slot, remove the "
          "state directory, and create the feed again",
          Retry::kNever};
}

std::string FrameStored(nlohmann::json value) {
  // Only an error's text can be invalid UTF-8, so DumpJson alters nothing else.
  const std::string body = DumpJson(std::move(value)) + "\n";
  return fmt::format("{} {} {}\n{}", kMagic, kFormatVersion, ChecksumOf(body), body);
}

Result<std::string_view> UnframeStored(std::string_view stored) {
  const size_t newline = stored.find('\n');
  const auto header = Split(stored.substr(0, newline), ' ');
  if (newline == std::string_view::npos || header.size() < 2 || header[0] != kMagic) {
    return StoredIsDamaged();
  }
  const unsigned version = ParseNumber<unsigned>(header[1]).value_or(0);
  if (version > kFormatVersion) {
    return Error{
        fmt::format("it has format {}, and this Tidemark reads up to {}", version, kFormatVersion),
        "use the newer Tidemark that wrote it", Retry::kNever};
  }
  const std::string_view body = stored.substr(newline + 1);
  if (version == 0 || header.size() != 3 || header[2] != ChecksumOf(body)) return StoredIsDamaged();
  return body;
}

}  // namespace tidemark
