#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tidemark {

// The whole of `text` as an integer, or nothing.
template <typename Integer>
std::optional<Integer> ParseNumber(std::string_view text, int base = 10) {
  Integer value{};
  const char* end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, value, base);
  if (problem != std::errc() || stop != end) return std::nullopt;
  return value;
}

// Removes `prefix` if `text` starts with it.
inline bool ConsumePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// These four read `text` as UTF-8. On other bytes they neither fail nor read past the end.
size_t CountCharacters(std::string_view text);
// The offset in bytes after the first `characters` characters, or the size of a shorter `text`.
size_t OffsetOfCharacter(std::string_view text, size_t characters);
// Removes the first character of `text`, which must not be empty, and returns its code point.
uint32_t TakeCodePoint(std::string_view& text);
// The longest start of `text` that has at most `bytes_max` bytes and ends between characters.
std::string_view CutToBytes(std::string_view text, size_t bytes_max);

// Appends the code point as UTF-8.
void AppendCodePoint(uint32_t code, std::string& out);
// Changes only ASCII letters.
std::string Lowercase(std::string_view text);
std::string Join(const std::vector<std::string>& parts, std::string_view separator);
// Keeps empty parts, except that an empty `text` has no parts at all.
std::vector<std::string_view> Split(std::string_view text, char separator);
// `text` between two `quote` characters, with any inside it doubled.
std::string Enclose(std::string_view text, char quote);
// At most `bytes_max` bytes of `text`, cut between characters, followed by "..." if any were cut
// off.
std::string Abbreviate(std::string_view text, size_t bytes_max);
// Collapses every run of white space to one space, and trims the ends.
std::string OneLine(std::string_view text);
std::string_view Trim(std::string_view text);
// Appends two lower-case digits for each byte.
void AppendHex(std::string_view bytes, std::string& out);
std::optional<std::string> ParseHex(std::string_view digits);
std::string RandomHex(size_t digits);

// The candidate that is fewest edits from `word`, ignoring case. `candidates` is not empty.
std::string_view Nearest(std::string_view word, const std::vector<std::string_view>& candidates);
// The nearest candidate, if `word` could be a mistyping of that candidate.
std::optional<std::string_view> NearMiss(std::string_view word,
                                         const std::vector<std::string_view>& candidates);

}  // namespace tidemark
