#include "rules/bound.h"

#include <algorithm>
#include <set>
#include <utility>

namespace tidemark {
namespace {

using Kind = BoundRule::Kind;
using Reach = BoundRule::Reach;
using Via = BoundRules::Via;

void CollectNames(const sql::ast::Expr& expr, std::set<std::string>& names) {
  if (expr.kind == sql::ast::Expr::Kind::kColumn) names.insert(expr.text);
  for (const sql::ast::Expr& arg : expr.args) CollectNames(arg, names);
}

BoundRule MaskOf(Kind kind, const ColumnName& name) {
  BoundRule mask{kind, name.ToString(), {}, name.column, Reach::kSomeTables};
  if (name.table.parts == std::vector{std::string{kWildcard}}) mask.reach = Reach::kEveryTable;
  if (!name.table.is_pattern() && !HasWildcard(name.column)) mask.reach = Reach::kOneColumn;
  return mask;
}

BoundRule ListOf(const Target& target) {
  BoundRule list{Kind::kList, target.ColumnsToString()};
  for (const std::string& name : target.columns) list.columns.push_back({name, name});
  return list;
}

BoundRule ConditionOf(Kind kind, const std::string& text) {
  BoundRule rule{kind, text};
  const sql::FeedQuery query = rule.Parse().value_or(sql::FeedQuery());
  std::set<std::string> names;
  for (const sql::ast::Named& output : query.outputs) CollectNames(output.value, names);
  if (query.condition) CollectNames(*query.condition, names);
  for (const std::string& name : names) rule.columns.push_back({name, name});
  return rule;
}

// Returns the target that names the table, or null. A name with a schema wins over one without.
const Target* FindNamed(const Targets& targets, const TablePath& path) {
  const Target* named = nullptr;
  for (const Target& target : targets.items) {
    if (target.name.is_pattern() || !target.name.Matches(path, path.schema)) continue;
    if (named == nullptr || target.name.parts.size() > named->name.parts.size()) named = &target;
  }
  return named;
}

// A named table's own column list takes the place of the patterns' lists, and so does its WHERE.
void AddTargetRules(const Targets& targets, const TablePath& path, Via via,
                    std::vector<BoundRule>& rules) {
  const Target* named = via == Via::kName ? FindNamed(targets, path) : nullptr;
  const bool has_list = named != nullptr && !named->columns.empty();
  const bool has_condition = named != nullptr && !named->condition.empty();
  for (const Target& target : targets.items) {
    if (!target.has_rules()) continue;
    const bool matches = target.name.is_pattern() && target.name.Matches(path);
    if (!target.columns.empty() && (has_list ? &target == named : matches))
      rules.push_back(ListOf(target));
    if (!target.condition.empty() && (has_condition ? &target == named : matches))
      rules.push_back(ConditionOf(Kind::kFilter, target.condition));
  }
}

}  // namespace

bool StatedRules::any() const {
  return !options.excluded.empty() || !options.hashed.empty() || !options.query.empty() ||
         std::ranges::any_of(targets.items, &Target::has_rules);
}

// If a covered column is gone, a column that takes its name is covered too.
bool BoundRule::Covers(const Column& column, const TableVersion& table) const {
  return MatchesPart(pattern, column.name) ||
         std::ranges::any_of(columns, [&](const BoundColumn& bound) {
           return (bound.id != 0 && bound.id == column.id) ||
                  (bound.name == column.name && !table.FindId(bound.id));
         });
}

// Once a bound column is gone, the rule means the next column to have its name. Unless the rule is
// a query, that column must be new: the rule did not mean any column that existed beside the old
// one.
std::optional<size_t> BoundRule::Find(const BoundColumn& column, const TableVersion& table) const {
  if (const auto same = table.FindId(column.id); same || column.is_ahead) return same;
  const std::optional<size_t> heir = table.FindColumn(column.name);
  if (kind == Kind::kQuery) return heir ? heir : table.FindColumn(column.written);
  return heir && (column.id == 0 || table.columns[*heir].id > column.newest) ? heir : std::nullopt;
}

Result<sql::FeedQuery> BoundRule::Parse() const {
  return kind == Kind::kQuery ? sql::ParseFeedQuery(text) : sql::ParseFeedFilter(text);
}

void BoundRule::Bind(const TableVersion& table) {
  if (is_mask()) {
    const BoundRule before = *this;
    for (const Column& column : table.columns) {
      if (!before.Covers(column, table)) continue;
      std::erase_if(columns, [&](const BoundColumn& bound) {
        return bound.id == 0 ? bound.name == column.name : bound.id == column.id;
      });
      columns.push_back({.name = column.name, .id = column.id});
    }
    std::ranges::stable_sort(columns, {}, &BoundColumn::id);
    return;
  }
  uint32_t newest = 0;
  for (const Column& column : table.columns) newest = std::max(newest, column.id);
  for (BoundColumn& bound : columns) {
    const std::optional<size_t> position = Find(bound, table);
    if (!position) continue;
    const Column& column = table.columns[*position];
    bound = {bound.written, column.name, column.id, std::max(bound.newest, newest)};
  }
}

bool IsRuleOf(const Target& target, const BoundRule& rule) {
  return (rule.kind == Kind::kList && rule.text == target.ColumnsToString()) ||
         (rule.kind == Kind::kFilter && rule.text == target.condition);
}

std::vector<BoundRule> BoundRules::StatedFor(const StatedRules& stated) const {
  std::vector<BoundRule> wanted;
  for (const auto& [path, via] : names) {
    for (const Kind kind : {Kind::kExclude, Kind::kHash}) {
      const RuleOptions& options = stated.options;
      for (const ColumnName& name : kind == Kind::kHash ? options.hashed : options.excluded) {
        if (name.table.Matches(path, path.schema)) wanted.push_back(MaskOf(kind, name));
      }
    }
    if (via != Via::kFormerName) AddTargetRules(stated.targets, path, via, wanted);
  }
  if (!stated.options.query.empty())
    wanted.push_back(ConditionOf(Kind::kQuery, stated.options.query));
  return wanted;
}

void BoundRules::Restate(const StatedRules& stated) {
  std::vector<BoundRule> wanted = StatedFor(stated);
  const std::vector<BoundRule> known = std::exchange(rules, {});
  std::ranges::copy_if(known, std::back_inserter(wanted), &BoundRule::is_of_target);
  for (const BoundRule& rule : wanted) {
    const auto is_same = [&](const BoundRule& other) { return rule.IsSameRule(other); };
    const auto kept = std::ranges::find_if(known, is_same);
    if (std::ranges::none_of(rules, is_same)) rules.push_back(kept == known.end() ? rule : *kept);
  }
}

void BoundRules::Bind(const TableVersion& table) {
  for (BoundRule& rule : rules) rule.Bind(table);
  for (std::vector<BoundRule>& conditions : former) {
    for (BoundRule& condition : conditions) condition.Bind(table);
  }
}

bool BoundRules::is_blank() const {
  return !is_excluded && former.empty() && !shown &&
         std::ranges::all_of(rules, [](const BoundRule& rule) {
           return rule.is_mask() && rule.reach == Reach::kEveryTable && rule.columns.empty();
         });
}

}  // namespace tidemark
