#include "sql/parse/nesting.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace tidemark::sql {
namespace {

// What lies between two brackets: terms side by side, such as those of a list or of an AND.
struct Group {
  size_t deepest_term = 0;
  size_t operators = 0;  // This count and `deepest_group` are about the current term.
  size_t deepest_group = 0;
  size_t open_betweens = 0;  // BETWEENs that still await their AND, which does not end a term.
  bool is_case = false;

  size_t Depth() const { return 1 + std::max(deepest_term, operators + deepest_group); }
  void EndTerm() {
    deepest_term =
        std::max(deepest_term, std::exchange(operators, 0) + std::exchange(deepest_group, 0));
  }
};

}  // namespace

size_t NestingOf(std::span<const Token> tokens) {
  std::vector<Group> open(1);
  const auto close = [&] {
    const size_t depth = open.back().Depth();
    open.pop_back();
    open.back().deepest_group = std::max(open.back().deepest_group, depth);
  };
  // Joins and unions nest across terms, and across a CASE that is only a column's label.
  size_t chained = 0;
  bool after_dot = false;  // After a dot, a keyword is a name.
  for (const Token& token : tokens) {
    const bool is_name = std::exchange(after_dot, token.Is(".")) && token.is_name();
    if (is_name || (token.kind != Token::Kind::kSymbol && !token.is_keyword)) continue;
    Group& group = open.back();
    if (token.Is("(") || token.Is("[") || token.Is("case")) {
      open.push_back({.is_case = token.is_keyword});
    } else if (token.Is(")") || token.Is("]")) {
      while (open.back().is_case) close();
      if (open.size() > 1) close();
    } else if (token.Is("end") && group.is_case) {
      close();
    } else if (token.Is("and") && group.open_betweens > 0) {
      --group.open_betweens;
    } else if (token.Is(",") || token.Is("and") || token.Is("or") || token.Is("when")) {
      group.EndTerm();
    } else if (token.Is("join") || token.Is("union") || token.Is("intersect") ||
               token.Is("except")) {
      ++chained;
    } else if (!token.text.starts_with('$')) {
      group.open_betweens += token.Is("between") ? 1 : 0;
      ++group.operators;
    }
  }
  while (open.size() > 1) close();
  return chained + open.back().Depth();
}

}  // namespace tidemark::sql
