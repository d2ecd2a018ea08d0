// Debezium's lists of regular expressions, as a feed's targets and rules.

#include <absl/strings/ascii.h>

#include <algorithm>

#include <utility>
#include "base/text.h"
#include "cli/connector/translation.h"

namespace tidemark::cli {
namespace {

constexpr size_t kExpansionsMax = 10'000;

// Appends each text that `regex` stands for, with kWildcard for ".*", and a dot for any other. It
// may have alternatives, in groups that do not nest. Returns false for any other expression.
bool ExpandRegex(std::string_view regex, std::vector<std::string>& texts) {
  ConsumePrefix(regex, "^");
  if (regex.ends_with('$') && !regex.ends_with("\\$")) regex.remove_suffix(1);
  std::vector<std::string> found{""};
  while (!regex.empty()) {
    std::vector<std::string> next;
    if (ConsumePrefix(regex, "(")) {
      ConsumePrefix(regex, "?:");
      const size_t end = regex.find(')');
      if (end == std::string_view::npos || regex.find('(') < end) return false;
      for (const std::string_view choice : Split(regex.substr(0, end), '|')) {
        if (!ExpandRegex(choice, next)) return false;
      }
      regex.remove_prefix(end + 1);
    } else if (ConsumePrefix(regex, ".*") || ConsumePrefix(regex, ".+")) {
      next = {{kWildcard}};
    } else {
      const bool is_escaped = ConsumePrefix(regex, "\\");
      if (regex.empty()) return false;
      const char c = regex.front();
      if (is_escaped ? absl::ascii_isalnum(c)
                     : std::string_view("[]{}*+?|^$)").find(c) != std::string_view::npos)
        return false;
      next = {{c}};
      regex.remove_prefix(1);
    }
    if (found.size() * next.size() > kExpansionsMax) return false;
    for (const std::string& start : std::exchange(found, {})) {
      for (const std::string& end : next) found.push_back(start + end);
    }
  }
  texts.insert(texts.end(), found.begin(), found.end());
  return true;
}

// A wildcard may stand for dots too: "public.*" is every table of the schemas that start so.
std::optional<TableName> SplitName(const std::string& text, size_t count) {
  TableName name;
  for (const std::string_view part : Split(text, '.')) name.parts.emplace_back(part);
  const std::string any{kWildcard};
  // The missing dots could be in either of two wildcards.
  if (name.parts.size() < count && std::ranges::count(text, kWildcard) > 1 &&
      text.find_first_not_of(any + ".") != std::string::npos)
    return std::nullopt;
  while (name.parts.size() < count && text.ends_with(kWildcard) &&
         (name.parts.size() == 1 || !text.starts_with(kWildcard)))
    name.parts.push_back(any);
  while (name.parts.size() < count && text.starts_with(kWildcard))
    name.parts.insert(name.parts.begin(), any);
  if (name.parts.size() != count || std::ranges::any_of(name.parts, &std::string::empty))
    return std::nullopt;
  return name;
}

// Each name has `count` parts.
std::vector<TableName> TakeNames(ConnectorSettings& settings, const std::string& setting,
                                 size_t count) {
  const std::string list = settings.Take(setting).value_or("");
  std::vector<TableName> names;
  for (const std::string_view regex : Split(list, ',')) {
    std::vector<std::string> texts;
    bool is_plain = Trim(regex).empty() || ExpandRegex(Trim(regex), texts);
    for (const std::string& text : texts) {
      const std::optional<TableName> name = SplitName(text, count);
      is_plain &= name.has_value();
      if (name && std::ranges::count(names, *name) == 0) names.push_back(*name);
    }
    if (!is_plain)
      settings.Refuse(setting,
                      "no pattern equals " + Abbreviate(Trim(regex), 100) + "; list those names");
  }
  return names;
}

void TranslateColumns(ConnectorSettings& settings, CreateChangefeed& feed) {
  std::vector<std::string> excluded;
  for (const TableName& name : TakeNames(settings, "column.exclude.list", 3))
    excluded.push_back(name.ToString());
  if (!excluded.empty()) feed.options.push_back({"exclude_columns", Join(excluded, ", ")});
  if (!excluded.empty() || !feed.targets.excluded.empty())
    settings.Advise(
        "Debezium's lists ignore case, and a feed's do not; tidemark check shows what would leave");

  const std::vector<TableName> included = TakeNames(settings, "column.include.list", 3);
  for (Target& target : feed.targets.items) {
    bool is_whole = included.empty();
    bool is_plain = true;
    for (const TableName& name : included) {
      const TableName table{{name.parts[0], name.parts[1]}};
      if (target.name.parts.size() != 2 ||
          !table.Matches({"", target.name.parts[0], target.name.parts[1]}))
        continue;
      is_whole |= name.parts[2] == std::string{kWildcard};
      is_plain &= !HasWildcard(name.parts[2]);
      target.columns.push_back(name.parts[2]);
    }
    const bool is_listed = is_plain && !target.columns.empty() && !target.name.is_pattern();
    if (is_whole || !is_listed) target.columns.clear();
    if (!is_whole && !is_listed) {
      settings.Refuse("column.include.list",
                      "it does not name each column of " + target.name.ToString() +
                          ", so the statement sends them all; give that a column list");
    }
  }
}

}  // namespace

void TranslateTables(ConnectorSettings& settings, const std::string& database,
                     CreateChangefeed& feed) {
  const std::string any{kWildcard};
  Targets& targets = feed.targets;
  const size_t refused = settings.unequal().size();
  const std::vector<TableName> schemas = TakeNames(settings, "schema.include.list", 1);
  const std::vector<TableName> other_schemas = TakeNames(settings, "schema.exclude.list", 1);
  const std::vector<TableName> tables = TakeNames(settings, "table.include.list", 2);
  for (const TableName& table : tables) {
    const auto has_it = [&](const TableName& schema) {
      return MatchesPart(schema.parts[0], table.parts[0]);
    };
    if (std::ranges::any_of(other_schemas, has_it)) continue;
    if (schemas.empty() || std::ranges::any_of(schemas, has_it)) {
      targets.items.push_back({table});
      continue;
    }
    for (const TableName& schema : schemas) {
      if (MatchesPart(table.parts[0], schema.parts[0]))
        targets.items.push_back({{{schema.parts[0], table.parts[1]}}});
    }
  }
  for (const TableName& schema : schemas) {
    if (tables.empty()) targets.items.push_back({{{schema.parts[0], any}}});
  }
  // A statement that sent more than the connector does would leak.
  const bool has_lists = !schemas.empty() || !tables.empty() || settings.unequal().size() > refused;
  if (targets.items.empty())
    targets.items.push_back(
        {has_lists ? TableName{{"your_tables"}} : TableName{{database, any, any}}});
  targets.excluded = TakeNames(settings, "table.exclude.list", 2);
  for (const TableName& schema : other_schemas)
    targets.excluded.push_back({{schema.parts[0], any}});
  if (!targets.has_pattern()) targets.excluded.clear();
  TranslateColumns(settings, feed);
}

}  // namespace tidemark::cli
