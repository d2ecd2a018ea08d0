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

// The schema of a name that has none, and narrows `pattern`.
std::string_view SchemaUnder(const TableName& pattern) {
  const std::vector<std::string>& parts = pattern.parts;
  if (parts.size() == 1 || HasWildcard(parts[parts.size() - 2])) return "public";
  return parts[parts.size() - 2];
}

}  // namespace

std::string Target::ColumnsToString(bool always_quotes) const {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const std::string& column : columns) names.push_back(SpellName(column, always_quotes));
  return names.empty() ? "" : "(" + Join(names, ", ") + ")";
}

std::string Target::RulesToString(bool always_quotes) const {
  return (columns.empty() ? "" : " " + ColumnsToString(always_quotes)) +
         (condition.empty() ? "" : " WHERE (" + condition + ")");
}

std::string Target::ToString(bool always_quotes) const {
  return name.ToString(always_quotes) +
         (family.empty() ? "" : " FAMILY " + SpellName(family, always_quotes)) +
         RulesToString(always_quotes);
}

bool Targets::has_pattern() const {
  return std::ranges::any_of(items, &TableName::is_pattern, &Target::name);
}

bool Targets::has_family() const {
  return !std::ranges::all_of(items, &std::string::empty, &Target::family);
}

bool Targets::MatchesPattern(const TablePath& table) const {
  return std::ranges::any_of(items, [&](const Target& target) {
    if (!target.name.is_pattern() || !target.name.Matches(table)) return false;
    const std::string_view schema = SchemaUnder(target.name);
    const auto matches = [&](const TableName& name) { return name.Matches(table, schema); };
    return (included.empty() || std::ranges::any_of(included, matches)) &&
           std::ranges::none_of(excluded, matches);
  });
}

bool Targets::Excludes(const TablePath& table) const {
  return std::ranges::any_of(excluded, [&](const TableName& name) {
    return std::ranges::any_of(items, [&](const Target& target) {
      return target.name.is_pattern() && name.Matches(table, SchemaUnder(target.name));
    });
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
