#include "row/names.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tidemark {
namespace {

constexpr std::string_view kLegal =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

// The length of the `_u[0-9a-fA-F]{2,8}_` that `text` starts with, or zero.
size_t EscapeLookalike(std::string_view text) {
  if (!text.starts_with("_u")) return 0;
  const size_t end = text.find_first_not_of("0123456789abcdefABCDEF", 2);
  return end >= 4 && end <= 10 && text[end] == '_' ? end + 1 : 0;
}

// The first `forced` characters are escaped whatever they are.
std::string Escape(std::string_view name, std::string_view legal, size_t forced) {
  std::string escaped;
  while (!name.empty()) {
    if (forced == 0) forced = EscapeLookalike(name);
    if (forced == 0 && legal.find(name.front()) != std::string_view::npos) {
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

}  // namespace

std::string EscapeTopic(std::string_view name) {
  return Escape(name, kLegal, name == "." || name == ".." ? name.size() : 0);
}

std::string DebeziumTopic(std::string_view name) {
  std::string topic;
  while (!name.empty()) {
    const char first = name.front();
    const size_t units = TakeCodePoint(name) > 0xFFFF ? 2 : 1;
    topic.append(units, kLegal.find(first) == std::string_view::npos ? '_' : first);
  }
  return topic;
}

std::string EscapeAvroName(std::string_view name) {
  return Escape(name, kLegal.substr(0, kLegal.find('-')),
                !name.empty() && IsDigit(name[0]) ? 1 : 0);
}

}  // namespace tidemark
