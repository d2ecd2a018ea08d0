#include "rules/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/text.h"
#include "row/matching_column.h"
#include "sql/condition.h"
#include "sql/expr/binder.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

using RuleKind = BoundRule::Kind;

// The text column that takes a hashed column's place. It has no default, which would show a value.
Column HashedColumnOf(const Column& column) {
  const sql::DataType text{sql::Scalar::kText};
  return {.name = column.name,
          .type_oid = text.oid(),
          .type = text.ToRowType(),
          .id = column.id,
          .is_hidden = column.is_hidden,
          .collation = Collation(),
          .traits = {.is_required = column.traits.is_required}};
}

class PlanCompiler {
 public:
  PlanCompiler(FilterMode mode, TableVersion& table) : mode_(mode), table_(table) {
    plan_.exposures.resize(table.columns.size());
  }

  RulePlan Run(const BoundRules& bound) {
    for (const BoundRule& rule : bound.rules) {
      if (rule.is_mask()) ApplyMask(rule);
      if (rule.kind == RuleKind::kList) ApplyList(rule);
    }
    for (const BoundRule& rule : bound.rules) {
      for (const BoundColumn& column : rule.columns) {
        if (column.is_ahead) plan_.singled_out.insert(column.id);
      }
    }
    Mask();
    AddNullColumns(bound);
    std::vector<std::optional<Narrowing>> narrowings;
    plan_.is_view = mode_ == FilterMode::kView;
    for (const BoundRule& rule : bound.rules) {
      if (!rule.is_condition()) continue;
      Status fit = AddCondition(rule, plan_.conditions, narrowings);
      if (fit && rule.kind == RuleKind::kQuery) fit = AddOutputs(rule);
      if (!fit) Reject(rule, fit.error());
      if (rule.kind == RuleKind::kFilter)
        plan_.filter_text +=
            (plan_.filter_text.empty() ? "(" : " AND (") + OneLine(rule.text) + ")";
    }
    plan_.is_view &= !plan_.conditions.empty();
    std::vector<std::optional<Narrowing>> alternatives{Narrowing::AllOf(narrowings)};
    for (const std::vector<BoundRule>& conditions : bound.former) {
      if (plan_.is_view) alternatives.push_back(AddFormer(conditions));
    }
    plan_.narrowing = Narrowing::AnyOf(alternatives);
    MarkReads();
    GuardKey();
    return std::move(plan_);
  }

 private:
  void Restrict(size_t position, Exposure exposure) {
    plan_.exposures[position] = std::max(plan_.exposures[position], exposure);
  }
  bool IsKey(size_t position) const { return std::ranges::count(table_.key, position) != 0; }

  void ApplyMask(const BoundRule& mask) {
    bool has_found = std::ranges::any_of(mask.columns, &BoundColumn::id);
    for (size_t position = 0; position < table_.columns.size(); ++position) {
      const Column& column = table_.columns[position];
      if (!mask.Covers(column, table_)) continue;
      has_found = true;
      plan_.singled_out.insert(column.id);
      if (mask.kind == RuleKind::kHash || !IsKey(position)) {
        Restrict(position, mask.kind == RuleKind::kHash ? Exposure::kHashed : Exposure::kHeld);
        continue;
      }
      plan_.refuses_feed = true;
      Reject(mask, {fmt::format("{} is in the table's key, which every message has", column.name),
                    "name it in hash_columns instead"});
    }
    if (has_found) plan_.masks.insert(mask.text);
    if (!has_found && mask.reach == BoundRule::Reach::kOneColumn)
      Reject(mask, Lacking(mask.pattern));
  }

  void ApplyList(const BoundRule& list) {
    std::vector<bool> is_listed(table_.columns.size());
    for (const BoundColumn& bound : list.columns) {
      const std::optional<size_t> position = list.Find(bound, table_);
      if (!position && !bound.is_ahead) Reject(list, Lacking(bound.name));
      if (!position) continue;
      is_listed[*position] = true;
      plan_.singled_out.insert(table_.columns[*position].id);
    }
    for (size_t position = 0; position < is_listed.size(); ++position) {
      if (is_listed[position]) continue;
      if (IsKey(position)) {
        Reject(list, {fmt::format("it lacks {}, which is in the table's key",
                                  table_.columns[position].name),
                      "add that to the list, and to hash_columns if it must not leave"});
      } else {
        Restrict(position, Exposure::kHeld);
      }
    }
  }

  void Mask() {
    TableVersion& masked = plan_.masked = table_;
    masked.columns.clear();
    for (size_t position = 0; position < table_.columns.size(); ++position) {
      const Column& column = table_.columns[position];
      if (plan_.exposures[position] == Exposure::kHeld) continue;
      const bool is_hashed = plan_.exposures[position] == Exposure::kHashed;
      plan_.hashes_key |= is_hashed && IsKey(position);
      plan_.positions.push_back(position);
      masked.columns.push_back(is_hashed ? HashedColumnOf(column) : column);
    }
    for (size_t& part : masked.key)
      part = std::ranges::find(plan_.positions, part) - plan_.positions.begin();
  }

  // Appends the table's null columns to the masked version. A column list or a query holds them all
  // back, since it names the columns that leave and cannot name a null column.
  void AddNullColumns(const BoundRules& bound) {
    for (const Column& column : std::exchange(plan_.masked.null_columns, {})) {
      const auto holds_back = [&](const BoundRule& rule) {
        return rule.kind == RuleKind::kList || rule.kind == RuleKind::kQuery ||
               (rule.kind == RuleKind::kExclude && rule.Covers(column, table_));
      };
      // The stream may show a new column of the same name before a catalog check notices it.
      if (std::ranges::none_of(bound.rules, holds_back) && !table_.FindColumn(column.name))
        plan_.masked.columns.push_back(column);
    }
  }

  // Gives each column in `expr` the name that it has now.
  Status Rename(const BoundRule& rule, bool is_output, sql::ast::Expr& expr) {
    for (sql::ast::Expr& arg : expr.args) TM_TRY(Rename(rule, is_output, arg));
    if (expr.kind != sql::ast::Expr::Kind::kColumn) return {};
    const auto bound = std::ranges::find(rule.columns, expr.text, &BoundColumn::written);
    if (bound == rule.columns.end()) return {};
    const std::optional<size_t> position = rule.Find(*bound, table_);
    if (!position)
      return bound->id == 0 && bound->name == expr.text ? Status() : Lacking(bound->name);
    expr.text = table_.columns[*position].name;
    plan_.singled_out.insert(table_.columns[*position].id);
    if (!is_output || plan_.exposures[*position] != Exposure::kHeld) return {};
    return Error{fmt::format("it selects {}, which exclude_columns holds back", expr.text),
                 "leave that out of one of them"};
  }

  Status AddCondition(const BoundRule& rule, RulePlan::Conditions& conditions,
                      std::vector<std::optional<Narrowing>>& narrowings) {
    TM_ASSIGN(sql::FeedQuery query, rule.Parse());
    if (!query.condition) return {};
    query.outputs.clear();
    TM_TRY(Rename(rule, false, *query.condition));
    TM_ASSIGN(QueryPlan compiled, QueryPlan::Compile(query, table_));
    compiled.output = {};
    compiled.formulas.clear();
    conditions.push_back(std::move(compiled));
    narrowings.push_back(Narrowing::Of(*query.condition, table_));
    plan_.is_view &= !query.filters_events;
    reads_previous_ |= rule.kind == RuleKind::kFilter && query.reads_previous;
    return {};
  }

  std::optional<Narrowing> AddFormer(const std::vector<BoundRule>& rules) {
    RulePlan::Conditions conditions;
    std::vector<std::optional<Narrowing>> narrowings;
    const auto fits = [&](const BoundRule& rule) {
      return AddCondition(rule, conditions, narrowings).has_value();
    };
    if (std::ranges::all_of(rules, fits)) {
      plan_.former.push_back(std::move(conditions));
    } else {
      plan_.has_lost_former = true;
    }
    return Narrowing::AllOf(narrowings);
  }

  Status AddOutputs(const BoundRule& rule) {
    TM_ASSIGN(sql::FeedQuery query, rule.Parse());
    query.condition.reset();
    for (sql::ast::Named& output : query.outputs) TM_TRY(Rename(rule, true, output.value));
    TM_ASSIGN(plan_.query, QueryPlan::Compile(query, plan_.masked));
    return {};
  }

  void MarkReads() {
    for (Column& column : table_.columns) column.is_read = false;
    for (const size_t position : table_.key) table_.columns[position].is_read = true;
    for (size_t place = 0; place < plan_.positions.size(); ++place) {
      table_.columns[plan_.positions[place]].is_read |= !plan_.query || plan_.query->Reads(place);
    }
    table_.needs_old_rows = reads_previous_;
    MarkReads(plan_.conditions);
    for (const RulePlan::Conditions& conditions : plan_.former) MarkReads(conditions);
  }

  void MarkReads(const RulePlan::Conditions& conditions) {
    for (size_t position = 0; position < table_.columns.size(); ++position) {
      const auto reads = [&](const QueryPlan& condition) { return condition.Reads(position); };
      if (std::ranges::none_of(conditions, reads)) continue;
      table_.columns[position].is_read = true;
      if (!plan_.is_view) continue;
      plan_.viewed.insert(table_.columns[position].id);
      table_.needs_old_rows |= !IsKey(position);
    }
  }

  void GuardKey() {
    for (size_t part = 0; part < table_.key.size(); ++part) {
      const size_t position = table_.key[part];
      const auto reads = [&](const QueryPlan& condition) { return condition.Reads(position); };
      if (plan_.exposures[position] == Exposure::kHashed ||
          std::ranges::any_of(plan_.conditions, reads)) {
        plan_.guarded_key_parts.insert(part);
      }
    }
  }

  Error Lacking(const std::string& name) const {
    std::vector<std::string_view> names;
    names.reserve(table_.columns.size());
    for (const Column& column : table_.columns) names.push_back(column.name);
    Error error = sql::NoSuchColumn(name, names);
    if (!error.remedy.starts_with("did you mean"))
      error.remedy = "add the column, or change the rule: in a job, with ALTER CHANGEFEED";
    if (table_.FindColumn(name)) {
      error.cause = fmt::format("the column \"{}\" is no longer the one that it meant", name);
      error.remedy = "if the new one is meant, state the rule again with SET TABLE";
    }
    return error;
  }

  void Reject(const BoundRule& rule, const Error& reason) {
    // The first misfit is kept, so a rule that only holds the table back goes before the query,
    // which would stop the feed.
    if (plan_.misfit) return;
    constexpr std::array kNames{"exclude_columns ", "hash_columns ", "the column list ", "WHERE "};
    plan_.stops_feed = rule.kind == RuleKind::kQuery;
    const std::string text = Abbreviate(OneLine(rule.text), 200);
    const std::string subject =
        plan_.stops_feed ? "the query"
                         : kNames.at(static_cast<size_t>(rule.kind)) +
                               (rule.kind == RuleKind::kFilter ? "(" + text + ")" : text);
    plan_.misfit = reason.In(fmt::format("{} does not fit {}", subject, table_.topic));
  }

  const FilterMode mode_;
  TableVersion& table_;
  RulePlan plan_;
  bool reads_previous_ = false;
};

Status CheckReadsPlainColumns(const sql::ast::Expr& expr, const TableVersion& table) {
  for (const sql::ast::Expr& arg : expr.args) TM_TRY(CheckReadsPlainColumns(arg, table));
  if (expr.kind != sql::ast::Expr::Kind::kColumn) return {};
  const std::optional<size_t> position = table.FindColumn(expr.text);
  if (!position || ExposureOf(table, *position) == Exposure::kSent) return {};
  return SqlError(
      sqlstate::kUnsupported,
      fmt::format("a rescan's condition cannot read {}, which is hashed or held back", expr.text),
      "use other columns, or rescan the whole table");
}

}  // namespace

void AttachPlan(const BoundRules& rules, FilterMode mode, TableVersion& table) {
  table.plan = nullptr;
  if (rules.rules.empty() && table.null_columns.empty()) return;
  RulePlan plan = PlanCompiler(mode, table).Run(rules);
  if (plan.misfit || !plan.masks.empty() || !table.null_columns.empty() ||
      !std::ranges::all_of(rules.rules, &BoundRule::is_mask))
    table.plan = std::make_shared<const RulePlan>(std::move(plan));
}

Exposure ExposureOf(const TableVersion& table, size_t position) {
  return table.plan == nullptr ? Exposure::kSent : table.plan->exposures[position];
}

const TableVersion& OutputOf(const TableVersion& table) {
  if (table.plan == nullptr) return table;
  return table.plan->query ? table.plan->query->output : table.plan->masked;
}

Catchup CatchupBetween(const TableVersion& old, const TableVersion& next) {
  Catchup catchup = Catchup::kNothing;
  for (size_t position = 0; position < next.columns.size(); ++position) {
    const std::optional<size_t> was = FindMatchingColumn(next, position, old);
    if (!was || ExposureOf(old, *was) == ExposureOf(next, position)) continue;
    if (std::ranges::count(next.key, position) != 0) return Catchup::kRestart;
    catchup = Catchup::kScan;
  }
  if (old.plan == nullptr || next.plan == nullptr || next.plan->misfit) return catchup;
  const bool has_other_rows = old.plan->viewed != next.plan->viewed ||
                              (next.plan->has_lost_former && !old.plan->has_lost_former);
  return has_other_rows ? Catchup::kRestart : catchup;
}

Status CheckRescanCondition(const TableVersion& table, const std::string& condition) {
  TM_ASSIGN(const sql::ast::Expr parsed, sql::ParseCondition(condition));
  return CheckReadsPlainColumns(parsed, table);
}

}  // namespace tidemark
