#include "base/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <random>

namespace tidemark {
namespace {

// Insertions, deletions, replacements and swaps of neighbours.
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

void AppendCodePoint(uint32_t code, std::string& out) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(trailing == 0 ? code : 0xFF80U >> trailing | code >> 6 * trailing);
  for (int left = trailing; left > 0; --left) {
    out += static_cast<char>(0x80 | (code >> 6 * (left - 1) & 0x3F));
  }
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

std::string Lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  if (text.empty()) return parts;
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string Enclose(std::string_view text, char quote) {
  std::string enclosed(1, quote);
  for (const char c : text) enclosed.append(c == quote ? 2 : 1, c);
  return enclosed + quote;
}

std::string Abbreviate(std::string_view text, size_t bytes_max) {
  if (text.size() <= bytes_max) return std::string(text);
  while (bytes_max > 0 && !StartsCharacter(text[bytes_max])) --bytes_max;
  return std::string(text.substr(0, bytes_max)) + "...";
}

std::string OneLine(std::string_view text) {
  std::string line;
  bool gap = false;
  for (const char c : text) {
    if (c == ' ' || c == '\n' || c == '\t' || c == '\r') {
      gap = !line.empty();
      continue;
    }
    if (gap) line += ' ';
    gap = false;
    line += c;
  }
  return line;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\r\f\v";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

void AppendHex(std::string_view bytes, std::string& out) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (const char byte : bytes) {
    out += kDigits[byte >> 4 & 0xF];
    out += kDigits[byte & 0xF];
  }
}

std::optional<std::string> ParseHex(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  std::string bytes;
  for (; !digits.empty(); digits.remove_prefix(2)) {
    const auto byte = ParseNumber<uint8_t>(digits.substr(0, 2), 16);
    if (!byte) return std::nullopt;
    bytes += static_cast<char>(*byte);
  }
  return bytes;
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
