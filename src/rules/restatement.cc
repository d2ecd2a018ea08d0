#include "rules/restatement.h"

#include <algorithm>
#include <ranges>

namespace tidemark {
namespace {

// A name means the table that has it, and that table's partitions. A pattern also means the tables
// that it has matched under an earlier name.
bool Concerns(const Restatement::Item& item, const TablePath* path, const BoundRules& rules) {
  const TableName& name = item.is.name;
  const auto matches = [&](const TablePath& one) {
    return name.is_pattern() ? name.Matches(one) : name.Matches(one, one.schema);
  };
  if (path != nullptr && matches(*path)) return true;
  return (name.is_pattern() || rules.is_partition) &&
         std::ranges::any_of(std::views::keys(rules.names), matches);
}

}  // namespace

void Restatement::Unbind(const StatedRules& stated, const TablePath* path, bool joins,
                         BoundRules& rules) const {
  if (has_query) {
    std::erase_if(rules.rules,
                  [](const BoundRule& rule) { return rule.kind == BoundRule::Kind::kQuery; });
  }
  for (const Item& item : targets) {
    if ((item.is_added && !joins) || !Concerns(item, path, rules)) continue;
    const bool is_named = !item.is.name.is_pattern();
    for (auto& [other, via] : rules.names) {
      if (is_named && path != nullptr && other != *path) via = BoundRules::Via::kFormerName;
    }
    const std::vector<BoundRule> wanted = rules.StatedFor(stated);
    std::erase_if(rules.rules, [&](const BoundRule& rule) {
      const auto is_same = [&](const BoundRule& other) { return rule.IsSameRule(other); };
      const bool is_replaced = is_named ? rule.is_of_target() : IsRuleOf(item.was, rule);
      return IsRuleOf(item.is, rule) || (is_replaced && std::ranges::none_of(wanted, is_same));
    });
  }
}

}  // namespace tidemark
