#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tidemark {

inline constexpr size_t kStatementBytesMax = size_t{4} * 1024 * 1024;

struct Token {
  enum class Kind : uint8_t { kWord, kQuotedName, kString, kNumber, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  bool is_keyword = false;
  std::string text;  // Unquoted. A word is in lower case.
  size_t start = 0;  // In bytes.
  size_t end = 0;

  bool is_name() const { return kind == Kind::kWord || kind == Kind::kQuotedName; }
  // `spelling` is a word in lower case, or a symbol.
  bool Is(std::string_view spelling) const {
    return (kind == Kind::kWord || kind == Kind::kSymbol) && text == spelling;
  }
};

// Splits `sql` by PostgreSQL's rules and drops its comments. The last token is kEnd.
Result<std::vector<Token>> Tokenize(std::string_view sql);

// PostgreSQL's message, without the end that quotes the statement, secrets and all.
inline std::string WithoutQuotation(std::string_view message) {
  return std::string(message.substr(0, message.find(" at or near")));
}

// Adds to `error` the line of `sql` that ends with [start, end), and a mark under that part. A URI
// on it is hidden from its "://" to the quote before WITH, since it may hold a secret.
Error PointAt(Error error, std::string_view sql, size_t start, size_t end);

// The whole characters in the first 63 bytes of UTF-8 text: all that PostgreSQL keeps of a name.
std::string_view CutToName(std::string_view text);

}  // namespace tidemark
