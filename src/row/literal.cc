#include "row/literal.h"

#include <optional>

#include "base/text.h"

namespace tidemark {
namespace {

// Moves a quoted string from `rest` to the end of `scratch`, without its escapes. The caller has
// removed the opening quote. Arrays escape with a backslash; composites also double their quotes.
std::optional<Cell> TakeQuoted(std::string_view& rest, Bytes& scratch) {
  const size_t start = scratch.size();
  for (size_t at = 0; at < rest.size(); ++at) {
    const bool has_next = at + 1 < rest.size();
    if (rest[at] == '"' && !(has_next && rest[at + 1] == '"')) {
      rest.remove_prefix(at + 1);
      return Cell::Text(scratch.view().substr(start));
    }
    if (has_next && (rest[at] == '"' || rest[at] == '\\')) ++at;
    scratch.Append(rest[at]);
  }
  return std::nullopt;
}

std::string_view TakeUntil(std::string_view& rest, char delimiter, char close) {
  size_t size = 0;
  while (size < rest.size() && rest[size] != delimiter && rest[size] != close) ++size;
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

}  // namespace

ArrayReader::ArrayReader(std::string_view literal, char delimiter, Bytes& scratch)
    : rest_(literal), delimiter_(delimiter), scratch_(scratch) {
  if (rest_.starts_with('[')) rest_.remove_prefix(rest_.find('=') + 1);
}

ArrayReader::Token ArrayReader::Next() {
  if (opened_ && depth_ == 0) return rest_.empty() ? Token::kEnd : Token::kMalformed;
  if (opened_ && rest_.starts_with(delimiter_)) rest_.remove_prefix(1);
  if (ConsumePrefix(rest_, "{")) {
    opened_ = true;
    ++depth_;
    return Token::kOpen;
  }
  if (!opened_) return Token::kMalformed;
  if (ConsumePrefix(rest_, "}")) {
    --depth_;
    return Token::kClose;
  }
  if (ConsumePrefix(rest_, "\"")) {
    scratch_.Clear();
    const auto quoted = TakeQuoted(rest_, scratch_);
    if (!quoted) return Token::kMalformed;
    element_ = *quoted;
    return Token::kElement;
  }
  const std::string_view bare = TakeUntil(rest_, delimiter_, '}');
  element_ = bare == "NULL" ? Cell{} : Cell::Text(bare);
  return bare.empty() ? Token::kMalformed : Token::kElement;
}

bool SplitComposite(std::string_view literal, std::span<Cell> fields, Bytes& scratch) {
  scratch.Clear();
  scratch.Room(literal.size());  // Earlier fields must not move.
  if (!ConsumePrefix(literal, "(")) return false;
  for (Cell& field : fields) {
    if (&field != fields.data() && !ConsumePrefix(literal, ",")) return false;
    if (ConsumePrefix(literal, "\"")) {
      const auto quoted = TakeQuoted(literal, scratch);
      if (!quoted) return false;
      field = *quoted;
    } else {
      const std::string_view bare = TakeUntil(literal, ',', ')');
      field = bare.empty() ? Cell{} : Cell::Text(bare);
    }
  }
  return literal == ")";
}

std::string ArrayLiteral(std::span<const std::string_view> elements) {
  std::string text = "{";
  for (const std::string_view& element : elements) {
    text += &element == elements.data() ? "\"" : ",\"";
    for (const char c : element) {
      if (c == '"' || c == '\\') text += '\\';
      text += c;
    }
    text += '"';
  }
  return text + '}';
}

std::string ArrayLiteral(std::span<const std::string> elements) {
  return ArrayLiteral(std::vector<std::string_view>(elements.begin(), elements.end()));
}

}  // namespace tidemark
