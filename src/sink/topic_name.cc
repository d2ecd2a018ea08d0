#include "sink/topic_name.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tidemark {
namespace {

constexpr std::string_view kLegal =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";

// The length of the `_u[0-9a-fA-F]{2,8}_` that `text` starts with, or zero.
size_t EscapeLookalike(std::string_view text) {
  if (!text.starts_with("_u")) return 0;
  const size_t end = text.find_first_not_of("0123456789abcdefABCDEF", 2);
  return end >= 4 && end <= 10 && text[end] == '_' ? end + 1 : 0;
}

}  // namespace

std::string EscapeTopic(std::string_view name) {
  std::string escaped;
  size_t forced = name == "." || name == ".." ? name.size() : 0;
  while (!name.empty()) {
    if (forced == 0) forced = EscapeLookalike(name);
    if (forced == 0 && kLegal.find(name.front()) != std::string_view::npos) {
      escaped += name.front();
      name.remove_prefix(1);
      continue;
    }
    if (forced > 0) --forced;
    const uint32_t code = TakeCodePoint(name);
    escaped += fmt::format("_u{:0{}x}_", code, code > 0x10000 ? 8 : 4);
  }
  return escaped;
}

}  // namespace tidemark
