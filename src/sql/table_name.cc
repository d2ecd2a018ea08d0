#include "sql/table_name.h"

#include <algorithm>

#include "base/text.h"

namespace tidemark {
namespace {

std::string SpellPart(std::string_view part, bool always_quotes) {
  std::vector<std::string> pieces;
  for (const std::string_view piece : Split(part, kWildcard)) {
    pieces.push_back(SpellName(piece, always_quotes));
  }
  return Join(pieces, "*");
}

}  // namespace

// Matches each piece between wildcards at the first place where it fits. That choice never rules
// out a match, so no backtracking is needed.
bool MatchesPart(std::string_view pattern, std::string_view name) {
  if (!HasWildcard(pattern)) return pattern == name;
  const size_t first = pattern.find(kWildcard);
  const size_t last = pattern.rfind(kWildcard);
  if (!ConsumePrefix(name, pattern.substr(0, first))) return false;
  for (const std::string_view piece : Split(pattern.substr(first, last - first), kWildcard)) {
    const size_t at = name.find(piece);
    if (at == std::string_view::npos) return false;
    name.remove_prefix(at + piece.size());
  }
  return name.ends_with(pattern.substr(last + 1));
}

std::string SpellName(std::string_view name, bool always_quotes) {
  if (name.empty()) return "";
  const bool is_plain =
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos &&
      name[0] > '9';
  return is_plain && !always_quotes ? std::string(name) : Enclose(name, '"');
}

bool TableName::is_pattern() const { return std::ranges::any_of(parts, HasWildcard); }

bool TableName::Matches(const TablePath& table, std::string_view schema) const {
  return MatchesPart(parts.back(), table.name) &&
         MatchesPart(parts.size() > 1 ? parts[parts.size() - 2] : schema, table.schema) &&
         (parts.size() < 3 || MatchesPart(parts[0], table.database));
}

std::string TableName::ToString(bool always_quotes) const {
  std::vector<std::string> written;
  written.reserve(parts.size());
  for (const std::string& part : parts) written.push_back(SpellPart(part, always_quotes));
  return Join(written, ".");
}

}  // namespace tidemark
