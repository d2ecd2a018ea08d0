#include "spec/targets.h"

#include <algorithm>

#include "base/text.h"

namespace tidemark {
namespace {

std::string Filter(const char* word, const std::vector<TableName>& names, bool always_quotes) {
  std::string text;
  for (const TableName& name : names) {
    text += (text.empty() ? std::string(word) + " TABLES " : ", ") + name.ToString(always_quotes);
  }
  return text;
}

}  // namespace

std::string Target::ToString(bool always_quotes) const {
  return name.ToString(always_quotes) +
         (family.empty() ? "" : " FAMILY " + SpellName(family, always_quotes));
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
