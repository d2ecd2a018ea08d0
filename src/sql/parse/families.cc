#include "sql/parse/families.h"

#include <fmt/core.h>

#include <algorithm>

#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

using Tokens = std::span<const Token>;

bool Opens(const Token& token) { return token.Is("(") || token.Is("["); }
bool Closes(const Token& token) { return token.Is(")") || token.Is("]"); }

// Splits at the commas outside brackets, and stops at a closing bracket that has no opening one.
std::vector<Tokens> SplitElements(Tokens tokens) {
  std::vector<Tokens> elements;
  size_t start = 0;
  int depth = 0;
  for (size_t at = 0; at <= tokens.size() && depth >= 0; ++at) {
    depth += at == tokens.size() ? -depth - 1 : Opens(tokens[at]) ? 1 : Closes(tokens[at]) ? -1 : 0;
    if (depth > 0 || (depth == 0 && !tokens[at].Is(","))) continue;
    if (at > start) elements.push_back(tokens.subspan(start, at - start));
    start = at + 1;
  }
  return elements;
}

class FamilyClauseFinder {
 public:
  // `FAMILY [name] (column, ...)`. A column that is named family has no such list.
  Result<bool> TableClause(Tokens element, bool first) {
    if (element.size() < 4 || !element[0].Is("family") || !element.back().Is(")")) return false;
    const size_t open = element[1].is_name() ? 2 : 1;
    const std::vector<Tokens> columns = SplitElements(element.subspan(open + 1));
    const auto is_name = [](Tokens column) { return column.size() == 1 && column[0].is_name(); };
    if (!element[open].Is("(") || columns.empty() || !std::ranges::all_of(columns, is_name)) {
      return false;
    }
    const std::string name = open == 2 ? element[1].text : "fam_" + columns[0][0].text;
    for (const Tokens column : columns) TM_TRY(Assign(column[0].text, name));
    // Include the comma that separates the clause from the columns.
    const Token* start = first ? element.data() : element.data() - 1;
    found_.places.emplace_back(start, element.size() + 1);
    return true;
  }

  // `column type ... [CREATE [IF NOT EXISTS]] FAMILY name`
  Status ColumnClause(Tokens element) {
    for (size_t at = 2; at + 1 < element.size(); ++at) {
      if (!element[at].Is("family") || !element[at + 1].is_name()) continue;
      size_t start = at;
      if (at > 5 && element[at - 1].Is("exists") && element[at - 4].Is("create")) start -= 4;
      if (element[at - 1].Is("create")) --start;
      found_.places.push_back(element.subspan(start, at + 2 - start));
      return Assign(element[0].text, element[at + 1].text);
    }
    return {};
  }

  FamilyClauses Take() { return std::move(found_); }

 private:
  Status Assign(const std::string& column, const std::string& family) {
    if (found_.family_of.emplace(column, family).second) return {};
    return SqlError(sqlstate::kBadTableDefinition,
                    fmt::format("the column \"{}\" is in two families", column));
  }

  FamilyClauses found_;
};

}  // namespace

Result<FamilyClauses> FindFamilyClauses(Tokens tokens) {
  FamilyClauseFinder finder;
  if (tokens[0].Is("create")) {
    const auto open = std::ranges::find_if(tokens, Opens);
    if (open == tokens.end()) return finder.Take();
    bool first = true;
    for (const Tokens element : SplitElements({open + 1, tokens.end()})) {
      // If no token follows the element, the statement is cut short.
      if (&element.back() == &tokens.back()) break;
      TM_ASSIGN(const bool is_family, finder.TableClause(element, first));
      if (!is_family) TM_TRY(finder.ColumnClause(element));
      first &= is_family;
    }
    return finder.Take();
  }
  for (const Tokens element : SplitElements(tokens)) {
    auto column = std::ranges::find_if(element, [](const Token& token) { return token.Is("add"); });
    for (const char* word : {"add", "column", "if", "not", "exists"}) {
      if (column != element.end() && column->Is(word)) ++column;
    }
    TM_TRY(finder.ColumnClause({column, element.end()}));
  }
  return finder.Take();
}

}  // namespace tidemark::sql
