#include "store/exec/plan.h"

#include "sql/sqlstate.h"

namespace tidemark::store {
namespace {

namespace ast = sql::ast;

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
  return select == nullptr || select->table;
}

Result<sql::Expr> BindJobId(const ast::Expr& id, Context& context) {
  return sql::Binder(context.environment).BindAs(id, {sql::Scalar::kInt8}, "a job's id");
}

Result<int64_t> JobIdOf(const sql::Expr& id, const std::stop_token& stop) {
  TM_ASSIGN(const sql::Value value, Evaluate(id, {{}, stop}));
  if (value.is_null()) return SqlError(sqlstate::kBadParameterValue, "the job's id is null");
  return value.integer();
}

bool IsWrite(const ast::TableStatement& statement) {
  return !std::holds_alternative<ast::Select>(statement) &&
         !std::holds_alternative<ast::ShowCatalog>(statement);
}

}  // namespace tidemark::store
