#include "store/exec/grouping.h"

#include <fmt/core.h>

#include <algorithm>

#include "sql/sqlstate.h"
#include "sql/value/size.h"
#include "store/exec/outputs.h"

namespace tidemark::store {

Status Grouping::Check(const sql::Expr& expr, const std::vector<sql::ScopeColumn>& scope) const {
  const bool is_column = expr.kind == sql::Expr::Kind::kColumn;
  const auto is_key = [&](const sql::Expr& key) {  // A column may have been widened in place.
    return key == expr || (is_column && key.kind == expr.kind && key.slot == expr.slot);
  };
  if (std::ranges::any_of(keys_, is_key)) return {};
  if (is_column && expr.slot < width_) {
    return SqlError(
        sqlstate::kGroupingError,
        fmt::format("the column \"{}\" has no one value in a group", scope[expr.slot].name),
        "add it to GROUP BY, or put it in an aggregate");
  }
  for (const sql::Expr& arg : expr.args) TM_TRY(Check(arg, scope));
  return {};
}

Status Grouping::Add(const sql::Frame& row) {
  std::string key;
  for (const sql::Expr& part : keys_) {
    TM_ASSIGN(const sql::Value value, Evaluate(part, row));
    AppendKey(value, part.type, key);
    TM_TRY(sql::CheckHeldSize(key.size()));
  }
  const auto [entry, is_new] = groups_.try_emplace(key);
  Group& group = entry->second;
  if (is_new) {
    group = {{row.slots.begin(), row.slots.end()},
             std::vector<sql::Accumulator>(aggregates_.size())};
    TM_TRY(memory_.Add(kNodeBytes + key.size() + SizeOfRow(row.slots) +
                       aggregates_.size() * sizeof(sql::Accumulator)));
  }
  for (size_t index = 0; index < aggregates_.size(); ++index) {
    const sql::Aggregate& aggregate = aggregates_[index];
    TM_ASSIGN(sql::Value value, Evaluate(aggregate.argument, row));
    if (value.is_null()) continue;
    if (aggregate.distinct) {
      std::string mark = fmt::format("{}:{}", index, key);
      AppendKey(value, aggregate.argument.type, mark);
      if (!seen_.insert(mark).second) continue;
      TM_TRY(memory_.Add(kNodeBytes + mark.size()));
    }
    sql::Accumulator& accumulator = group.accumulators[index];
    const size_t others_bytes = memory_.bytes() - accumulator.size_bytes();
    TM_TRY(accumulator.Add(aggregate, std::move(value)));
    TM_TRY(memory_.Set(others_bytes + accumulator.size_bytes()));
  }
  return {};
}

Status Grouping::Finish(const std::function<Result<bool>(const sql::Values& group)>& visit) {
  if (keys_.empty() && groups_.empty()) {
    groups_[""] = {sql::Values(width_), std::vector<sql::Accumulator>(aggregates_.size())};
  }
  for (auto& [key, group] : groups_) {
    for (size_t index = 0; index < aggregates_.size(); ++index) {
      TM_ASSIGN(group.slots.emplace_back(), group.accumulators[index].Finish(aggregates_[index]));
    }
    TM_ASSIGN(const bool goes_on, visit(group.slots));
    if (!goes_on) break;
  }
  return {};
}

}  // namespace tidemark::store
