#include "base/utf8.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace tidemark {

bool IsUtf8(std::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

std::string AsUtf8(std::string_view text, std::string_view escape) {
  if (IsUtf8(text)) return std::string(text);
  std::string valid;
  while (!text.empty()) {
    const std::string_view character =
        text.substr(0, std::max(std::countl_one(static_cast<uint8_t>(text.front())), 1));
    const bool is_whole = IsAscii(character) || IsUtf8(character);
    valid += is_whole ? character : escape;
    if (!is_whole) AppendHex(text.substr(0, 1), valid);
    text.remove_prefix(is_whole ? character.size() : 1);
  }
  return valid;
}

}  // namespace tidemark
