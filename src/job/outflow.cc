#include "job/outflow.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "rules/plan.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

std::string LabelOf(const TablePath& path) {
  return TableName{{path.schema, path.name}}.ToString();
}

Outflow OutflowOf(const TableVersion& table) {
  Outflow outflow{LabelOf(table.path) + (table.family.empty() ? "" : " FAMILY " + table.family)};
  const RulePlan* plan = table.plan.get();
  if (plan != nullptr) outflow.filter = plan->filter_text;
  for (size_t position = 0; position < table.columns.size(); ++position) {
    Exposure exposure = ExposureOf(table, position);
    if (exposure != Exposure::kHeld && plan != nullptr && plan->query &&
        !plan->query->Reads(std::ranges::find(plan->positions, position) -
                            plan->positions.begin())) {
      exposure = Exposure::kHeld;
    }
    std::vector<std::string>& names = exposure == Exposure::kSent     ? outflow.sent
                                      : exposure == Exposure::kHashed ? outflow.hashed
                                                                      : outflow.held;
    names.push_back(SpellName(table.columns[position].name, false));
  }
  return outflow;
}

}  // namespace

Status CheckMasksMatch(const RuleOptions& rules, const RuleOptions& earlier,
                       const std::vector<TableVersion>& tables) {
  for (const auto& [option, list] : {std::pair("exclude_columns", &RuleOptions::excluded),
                                     std::pair("hash_columns", &RuleOptions::hashed)}) {
    for (const ColumnName& name : rules.*list) {
      const std::string text = name.ToString();
      const auto matches = [&](const TableVersion& table) {
        return table.plan != nullptr && table.plan->masks.contains(text);
      };
      if (std::ranges::count(earlier.*list, name) != 0 || std::ranges::any_of(tables, matches))
        continue;
      return SqlError(sqlstate::kUnknownColumn,
                      fmt::format("{} in {} matches no column of the feed's tables", text, option),
                      "correct it, or remove it; a name with capitals needs double quotes");
    }
  }
  return {};
}

Status CheckRulesFit(const RuleOptions& rules, const std::vector<TableVersion>& tables) {
  for (const TableVersion& table : tables) {
    if (table.plan != nullptr && table.plan->misfit) return *table.plan->misfit;
  }
  return CheckMasksMatch(rules, {}, tables);
}

Status CheckExclusions(const Targets& targets, const SourceSchema& schema) {
  std::vector<std::string_view> sent;
  for (const TableVersion& table : schema.tables) sent.push_back(table.path.name);
  for (const TableName& name : targets.excluded) {
    const Targets alone{.items = targets.items, .excluded = {name}};
    const auto is_it = [&](const TablePath& path) { return alone.Excludes(path); };
    if (name.is_pattern() || std::ranges::any_of(schema.excluded, is_it) ||
        std::ranges::any_of(schema.tables, is_it, &TableVersion::path)) {
      continue;
    }
    const auto meant = NearMiss(name.parts.back(), sent);
    if (!meant) continue;
    const TablePath& path = schema.tables[std::ranges::find(sent, *meant) - sent.begin()].path;
    return SqlError(sqlstate::kUnknownTable,
                    fmt::format("{} in EXCLUDE TABLES is no table, and {} would be sent",
                                name.ToString(), LabelOf(path)),
                    "correct it; or, for a table that is yet to come, end its name with *");
  }
  return {};
}

Status CheckSendsNoMore(const std::vector<TableVersion>& tables, const Rulebook& earlier,
                        FilterMode mode) {
  for (const TableVersion& table : tables) {
    const Rulebook::Entry rules = earlier.Find(table.table_id);
    TableVersion before = table;
    AttachPlan(*rules, mode, before);
    const Outflow was = OutflowOf(before);
    const Outflow is = OutflowOf(table);
    const auto is_in = [](const std::vector<std::string>& names) {
      return [&names](const std::string& name) { return std::ranges::count(names, name) != 0; };
    };
    const auto has_renamed = [](const BoundRule& rule) {
      return !rule.is_mask() && std::ranges::any_of(rule.columns, [](const BoundColumn& column) {
        return column.name != column.written;
      });
    };
    if (!rules->is_excluded && (was.filter.empty() || was.filter == is.filter) &&
        std::ranges::all_of(is.sent, is_in(was.sent)) &&
        std::ranges::none_of(is.hashed, is_in(was.held)) &&
        std::ranges::none_of(rules->rules, has_renamed)) {
      continue;
    }
    return Error{fmt::format("the job's rules have followed a rename in {}, so its statement "
                             "would now let out what they hold back",
                             is.table),
                 "alter the job's rules to the names of today first"};
  }
  return {};
}

std::vector<TableVersion> OutputsOf(const std::vector<TableVersion>& tables) {
  std::vector<TableVersion> outputs;
  for (const TableVersion& table : tables) {
    if (table.plan == nullptr || !table.plan->stops_feed) outputs.push_back(OutputOf(table));
  }
  return outputs;
}

std::vector<Outflow> DescribeOutflow(const SourceSchema& schema) {
  std::vector<Outflow> outflows;
  for (const TableVersion& table : schema.tables) outflows.push_back(OutflowOf(table));
  for (const TablePath& path : schema.excluded) outflows.push_back({LabelOf(path)});
  std::ranges::stable_sort(outflows, {}, &Outflow::table);
  return outflows;
}

}  // namespace tidemark
