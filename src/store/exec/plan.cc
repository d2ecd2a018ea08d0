#include "store/exec/plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "sql/sqlstate.h"

namespace tidemark::store {
namespace {

namespace ast = sql::ast;

constexpr size_t kJobIdsMax = 1'000'000;

struct Planner {
  Result<Plan> operator()(const ast::Select& select) const { return PlanSelect(select, context); }
  Result<Plan> operator()(const ast::Insert& insert) const { return PlanInsert(insert, context); }
  Result<Plan> operator()(const ast::Modify& modify) const { return PlanModify(modify, context); }
  Result<Plan> operator()(const ast::ShowCatalog& show) const { return PlanShow(show, context); }
  Result<Plan> operator()(const ast::SplitTable& split) const { return PlanSplit(split, context); }
  Result<Plan> operator()(const auto& definition) const {
    return Plan{
        .run = [&definition, &in = context](const RowSink&) { return Define(definition, in); }};
  }

  Context& context;
};

}  // namespace

Result<Plan> MakePlan(const ast::TableStatement& statement, Context& context) {
  context.environment.stop = context.stop;
  return std::visit(Planner{context}, statement);
}

bool NeedsTables(const ast::TableStatement& statement) {
  const auto* select = std::get_if<ast::Select>(&statement);
  return select == nullptr || select->table || (select->jobs && NeedsTables(select->jobs->ids));
}

bool NeedsTables(const ast::JobIds& ids) { return ids.query != nullptr && ids.query->table; }

Result<ReadJobIds> PlanJobIds(const ast::JobIds& ids, Context& context) {
  if (ids.query == nullptr) {
    const JobTable* jobs = context.listings[static_cast<size_t>(ast::JobListing::Of::kJobs)];
    return ReadJobIds([jobs, &ids]() -> Result<std::vector<int64_t>> {
      TM_ASSIGN(const int64_t id, jobs->IdOf(ids.name));
      return std::vector{id};
    });
  }
  context.environment.stop = context.stop;
  TM_ASSIGN(Plan plan, PlanSelect(*ids.query, context));
  const auto columns = plan.columns.value_or(std::vector<ResultColumn>());
  const auto has_type = [&](sql::Scalar scalar) { return columns.front().type.Is(scalar); };
  if (columns.size() != 1 || !(has_type(sql::Scalar::kInt8) || has_type(sql::Scalar::kInt4))) {
    return SqlError(sqlstate::kTypeMismatch, "the query has to give one column, of jobs' ids",
                    "write SELECT job_id FROM ...");
  }
  return ReadJobIds([run = std::move(plan.run), &ids]() -> Result<std::vector<int64_t>> {
    std::vector<int64_t> found;
    const RowSink take = [&](std::span<const sql::Value> row) -> Status {
      if (row[0].is_null() && ids.is_one)
        return SqlError(sqlstate::kBadParameterValue, "the job's id is null");
      if (!row[0].is_null()) found.push_back(row[0].integer());
      if (found.size() <= kJobIdsMax) return {};
      return SqlError(sqlstate::kLimitExceeded,
                      fmt::format("the query gives more than {} ids", kJobIdsMax));
    };
    TM_TRY(run(take));
    std::ranges::sort(found);
    found.erase(std::ranges::unique(found).begin(), found.end());
    return found;
  });
}

bool IsWrite(const ast::TableStatement& statement) {
  return !std::holds_alternative<ast::Select>(statement) &&
         !std::holds_alternative<ast::ShowCatalog>(statement);
}

}  // namespace tidemark::store
