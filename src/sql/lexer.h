#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tidemark {

inline constexpr size_t kStatementBytesMax = size_t{4} * 1024 * 1024;

// One token of a statement, with its place in the statement's text.
struct Token {
  enum class Kind : uint8_t { kWord, kQuotedName, kString, kNumber, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  bool is_keyword = false;
  std::string text;  // Unquoted. A word is in lower case.
  size_t start = 0;  // `start` and `end` are offsets in bytes.
  size_t end = 0;

  bool is_name() const { return kind == Kind::kWord || kind == Kind::kQuotedName; }
  bool is_quoted() const { return kind == Kind::kString || kind == Kind::kQuotedName; }
  // `spelling` is a word in lower case, or a symbol.
  bool Is(std::string_view spelling) const {
    return (kind == Kind::kWord || kind == Kind::kSymbol) && text == spelling;
  }
};

inline bool StartsWith(std::span<const Token> tokens,
                       std::initializer_list<std::string_view> words) {
  return tokens.size() >= words.size() &&
         std::ranges::equal(tokens.first(words.size()), words, &Token::Is);
}

// Removes `words` if `tokens` start with them.
inline bool Consume(std::span<const Token>& tokens, std::initializer_list<std::string_view> words) {
  if (!StartsWith(tokens, words)) return false;
  tokens = tokens.subspan(words.size());
  return true;
}

// Splits `sql` by PostgreSQL's rules and drops its comments. The last token is kEnd.
Result<std::vector<Token>> Tokenize(std::string_view sql);

// Cuts "at or near ..." off PostgreSQL's message, since that part quotes the statement, which may
// hold secrets.
inline std::string WithoutQuotation(std::string_view message) {
  return std::string(message.substr(0, message.find(" at or near")));
}

// Adds to `error` the line of `sql` that ends with [start, end), and a mark under that part. A URI
// on the line may hold a secret, so it is hidden from its "://" to the quote before WITH.
Error PointAt(Error error, std::string_view sql, size_t start, size_t end);

// Cuts a name as PostgreSQL does: to the whole characters in its first 63 bytes.
std::string_view CutToName(std::string_view text);

}  // namespace tidemark
