#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace tidemark {

// Some editors start a file with this.
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool IsUtf8(std::string_view text);

// A quick inline check, which spares most cells a call of IsUtf8.
inline bool IsAscii(std::string_view text) {
  uint64_t seen = 0;
  const auto add = [&]<typename Word>(size_t at) {
    Word word = 0;
    std::memcpy(&word, text.data() + at, sizeof word);
    seen |= word;
  };
  if (text.size() >= 8) {
    for (size_t at = 0; at + 8 < text.size(); at += 8) add.operator()<uint64_t>(at);
    add.operator()<uint64_t>(text.size() - 8);
  } else if (text.size() >= 4) {
    add.operator()<uint32_t>(0);
    add.operator()<uint32_t>(text.size() - 4);
  } else {
    for (const char c : text) seen |= static_cast<uint8_t>(c);
  }
  return (seen & 0x8080808080808080) == 0;
}

// Returns `text` as valid UTF-8: each byte that is no part of a character becomes `escape` and two
// hexadecimal digits, as in "caf\xe9". This is the one way to clean bad text. Printable and
// DumpJson are built on it.
std::string AsUtf8(std::string_view text, std::string_view escape = "\\x");

}  // namespace tidemark
