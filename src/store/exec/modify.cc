// UPDATE and DELETE.

#include <fmt/core.h>

#include "store/exec/outputs.h"
#include "store/exec/table_writer.h"

namespace tidemark::store {
namespace {

// Binds and runs one UPDATE or DELETE.
class Modification {
 public:
  Modification(const sql::ast::Modify& modify, Context& context, const DescriptorPtr& table)
      : context_(context),
        writer_(context, table),
        binder_(context.environment, ScopeOf(*table, modify.table.alias)) {}

  const Outputs& returning() const { return returning_; }

  Status Bind(const sql::ast::Modify& modify) {
    TM_ASSIGN(where_, binder_.BindCondition(modify.where, "WHERE"));
    TM_ASSIGN(assignments_, writer_.BindAssignments(binder_, modify.assignments));
    TM_ASSIGN(returning_, Outputs::Bind(binder_, modify.returning));
    return {};
  }

  Result<std::string> Run(const RowSink& out) {
    const bool deletes = assignments_.positions.empty();
    TableReader reader(*context_.transaction, writer_.table());
    sql::Values slots(binder_.scope().size());
    size_t count = 0;
    const auto visit = [&]() -> Result<bool> {
      TM_TRY(deletes ? writer_.Delete(reader) : writer_.Update(reader, assignments_, slots));
      TM_TRY(returning_.Emit({slots, context_.stop}, out));
      ++count;
      return true;
    };
    TM_TRY(reader.Scan(where_, binder_.scope(), slots, context_.stop, visit));
    TM_TRY(writer_.Finish());
    return fmt::format("{} {}", deletes ? "DELETE" : "UPDATE", count);
  }

 private:
  Context& context_;
  TableWriter writer_;
  sql::Binder binder_;
  sql::Expr where_;
  Assignments assignments_;
  Outputs returning_;
};

}  // namespace

Result<Plan> PlanModify(const sql::ast::Modify& modify, Context& context) {
  TM_ASSIGN(const DescriptorPtr table, context.transaction->Table(modify.table.name));
  const auto modification = std::make_shared<Modification>(modify, context, table);
  TM_TRY(modification->Bind(modify));
  return Plan{modification->returning().ColumnsIfAny(),
              [modification](const RowSink& out) { return modification->Run(out); }};
}

}  // namespace tidemark::store
