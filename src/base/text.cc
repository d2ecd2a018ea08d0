#include "base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <utf8.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <iterator>
#include <random>

namespace tidemark {
namespace {

// Debian builds Abseil with a string_view of its own, which does not convert to or from std's.
absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
std::string_view FromAbsl(absl::string_view text) { return {text.data(), text.size()}; }

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

// Counts the insertions, deletions, replacements and swaps of neighbours that turn one word into
// the other.
size_t EditDistance(std::string_view left, std::string_view right) {
  constexpr size_t kComparedBytesMax = 200;
  const std::string a = Lowercase(left.substr(0, kComparedBytesMax));
  const std::string b = Lowercase(right.substr(0, kComparedBytesMax));
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

// utfcpp's counting and decoding throw, or read past the end, on text that is not UTF-8. Such text
// reaches these functions, as in a topic's name from a URI, so they do not use the library.
size_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, StartsCharacter);
}

size_t OffsetOfCharacter(std::string_view text, size_t characters) {
  size_t offset = 0;
  for (; offset < text.size(); ++offset) {
    if (StartsCharacter(text[offset]) && characters-- == 0) break;
  }
  return offset;
}

uint32_t TakeCodePoint(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const int length = std::countl_one(lead);
  uint32_t code = lead & (0x7FU >> length);
  text.remove_prefix(1);
  for (int taken = 1; taken < length && !text.empty(); ++taken) {
    code = code << 6 | (text.front() & 0x3F);
    text.remove_prefix(1);
  }
  return code;
}

void AppendCodePoint(uint32_t code, std::string& out) {
  utf8::unchecked::append(code, std::back_inserter(out));
}

std::string_view CutToBytes(std::string_view text, size_t bytes_max) {
  if (text.size() <= bytes_max) return text;
  while (bytes_max > 0 && !StartsCharacter(text[bytes_max])) --bytes_max;
  return text.substr(0, bytes_max);
}

std::string Lowercase(std::string_view text) { return absl::AsciiStrToLower(ToAbsl(text)); }

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  return absl::StrJoin(parts, ToAbsl(separator));
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  if (text.empty()) return parts;
  for (const auto part : absl::StrSplit(ToAbsl(text), separator)) parts.push_back(FromAbsl(part));
  return parts;
}

std::string Enclose(std::string_view text, char quote) {
  const std::string mark(1, quote);
  return mark + absl::StrReplaceAll(ToAbsl(text), {{mark, mark + mark}}) + mark;
}

std::string Abbreviate(std::string_view text, size_t bytes_max) {
  return std::string(CutToBytes(text, bytes_max)) + (text.size() > bytes_max ? "..." : "");
}

std::string OneLine(std::string_view text) {
  return absl::StrJoin(absl::StrSplit(ToAbsl(text), absl::ByAnyChar(" \n\t\r"), absl::SkipEmpty()),
                       " ");
}

std::string_view Trim(std::string_view text) {
  return FromAbsl(absl::StripAsciiWhitespace(ToAbsl(text)));
}

void AppendHex(std::string_view bytes, std::string& out) {
  out += absl::BytesToHexString(ToAbsl(bytes));
}

std::optional<std::string> ParseHex(std::string_view digits) {
  // Abseil does not check its input.
  if (digits.size() % 2 != 0 || !std::ranges::all_of(digits, absl::ascii_isxdigit))
    return std::nullopt;
  return absl::HexStringToBytes(ToAbsl(digits));
}

std::string RandomHex(size_t digits) {
  std::random_device random;
  std::string hex(digits, '0');
  for (char& digit : hex) digit = "0123456789abcdef"[random() % 16];
  return hex;
}

std::string_view Nearest(std::string_view word, const std::vector<std::string_view>& candidates) {
  return *std::ranges::min_element(
      candidates, {}, [&](std::string_view candidate) { return EditDistance(word, candidate); });
}

std::optional<std::string_view> NearMiss(std::string_view word,
                                         const std::vector<std::string_view>& candidates) {
  if (candidates.empty()) return std::nullopt;
  const std::string_view nearest = Nearest(word, candidates);
  if (EditDistance(word, nearest) > std::max<size_t>(1, (nearest.size() + 1) / 3)) {
    return std::nullopt;
  }
  return nearest;
}

}  // namespace tidemark
