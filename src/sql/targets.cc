#include "sql/targets.h"

#include <algorithm>

#include "base/text.h"

namespace tidemark {
namespace {

bool HasWildcard(std::string_view part) { return part.find(kWildcard) != std::string_view::npos; }

// Each piece between wildcards goes to the first place where it fits, which never rules a match
// out.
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

std::string Spell(std::string_view piece, bool always_quotes) {
  if (piece.empty()) return "";
  const bool is_plain =
      piece.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos &&
      piece[0] > '9';
  return is_plain && !always_quotes ? std::string(piece) : Enclose(piece, '"');
}

std::string SpellPart(std::string_view part, bool always_quotes) {
  std::string text;
  for (size_t at = part.find(kWildcard); at != std::string_view::npos; at = part.find(kWildcard)) {
    text += Spell(part.substr(0, at), always_quotes) + "*";
    part.remove_prefix(at + 1);
  }
  return text + Spell(part, always_quotes);
}

std::string Filter(const char* word, const std::vector<TableName>& names, bool always_quotes) {
  std::string text;
  for (const TableName& name : names) {
    text += (text.empty() ? std::string(word) + " TABLES " : ", ") + name.ToString(always_quotes);
  }
  return text;
}

}  // namespace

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

std::string Target::ToString(bool always_quotes) const {
  return name.ToString(always_quotes) +
         (family.empty() ? "" : " FAMILY " + Spell(family, always_quotes));
}

bool Targets::has_pattern() const {
  return std::ranges::any_of(items, &TableName::is_pattern, &Target::name);
}

bool Targets::MatchesPattern(const TablePath& table) const {
  return std::ranges::any_of(items, [&](const Target& target) {
    const std::vector<std::string>& parts = target.name.parts;
    if (!target.name.is_pattern() || !target.name.Matches(table)) return false;
    const bool names_schema = parts.size() > 1 && !HasWildcard(parts[parts.size() - 2]);
    const std::string schema = names_schema ? table.schema : "public";
    const auto matches = [&](const TableName& name) { return name.Matches(table, schema); };
    return (included.empty() || std::ranges::any_of(included, matches)) &&
           std::ranges::none_of(excluded, matches);
  });
}

std::string Targets::ToSortedString() const {
  std::vector<std::string> names;
  for (const Target& target : items) names.push_back(target.ToString());
  std::ranges::sort(names);
  return Join(names, ", ") + FiltersToString();
}

std::string Targets::FiltersToString(bool always_quotes) const {
  return Filter(" INCLUDE", included, always_quotes) + Filter(" EXCLUDE", excluded, always_quotes);
}

}  // namespace tidemark
