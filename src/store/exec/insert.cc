#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "sql/sqlstate.h"
#include "store/exec/outputs.h"
#include "store/exec/table_writer.h"

namespace tidemark::store {
namespace {

namespace ast = sql::ast;
using OnConflict = ast::Insert::OnConflict;

// The scope of ON CONFLICT: the columns of the row in the table, then those of the new row, as
// "excluded".
std::vector<sql::ScopeColumn> ConflictScope(const Descriptor& table, const std::string& alias) {
  std::vector<sql::ScopeColumn> scope = ScopeOf(table, alias);
  for (const ColumnDescriptor& column : table.columns) {
    scope.push_back({"excluded", column.name, column.type, true});
  }
  return scope;
}

// Binds and runs one INSERT or UPSERT.
class Insertion {
 public:
  Insertion(const ast::Insert& insert, Context& context, const DescriptorPtr& table)
      : insert_(insert),
        context_(context),
        table_(*table),
        writer_(context, table),
        binder_(context.environment, ConflictScope(*table, insert.table.alias)),
        slots_(binder_.scope().size()),
        new_row_(std::span(slots_).last(table->columns.size())),
        memory_(context.memory) {}

  const Outputs& returning() const { return returning_; }

  Status Bind() {
    TM_ASSIGN(targets_, FindColumns(table_, insert_.columns));
    TM_TRY(CheckConflictTarget());
    std::vector<ast::Named> upserted;
    for (const size_t position : targets_) {
      if (insert_.on_conflict != OnConflict::kUpsert || table_.IsKey(position)) continue;
      const std::string& name = table_.columns[position].name;
      upserted.push_back(
          {name, {.kind = ast::Expr::Kind::kColumn, .text = name, .table = "excluded"}});
    }
    const ast::Select& source = insert_.source;
    const bool is_list =
        !source.values.empty() && source.order_by.empty() && !source.limit && !source.offset;
    TM_TRY(is_list ? BindList() : BindQuery());
    TM_ASSIGN(assignments_,
              writer_.BindAssignments(binder_, upserted.empty() ? insert_.assignments : upserted));
    TM_ASSIGN(where_, binder_.BindCondition(insert_.where, "WHERE"));
    return BindReturning();
  }

  Result<std::string> Run(const RowSink& out) {
    if (query_.run) {
      TM_TRY(RunQuery(out));
    } else {
      for (const Row& row : rows_) TM_TRY(Take(row, {}, out));
    }
    return fmt::format("INSERT 0 {}", count_);
  }

 private:
  using Row = std::vector<std::optional<sql::Expr>>;

  Status CheckConflictTarget() const {
    std::vector<std::string> key;
    for (const size_t position : table_.key) key.push_back(table_.columns[position].name);
    const auto& columns = insert_.conflict_columns;
    const std::string& constraint = insert_.conflict_constraint;
    if ((columns.empty() || std::ranges::is_permutation(columns, key)) &&
        (constraint.empty() || constraint == table_.key_name)) {
      return {};
    }
    return SqlError(sqlstate::kBadColumnReference, "ON CONFLICT must name the primary key",
                    fmt::format("write ON CONFLICT ({})", Join(key, ", ")));
  }

  // RETURNING sees only the row in the table, and not "excluded".
  Status BindReturning() {
    sql::Binder binder(context_.environment, ScopeOf(table_, insert_.table.alias));
    TM_ASSIGN(returning_, Outputs::Bind(binder, insert_.returning));
    for (size_t slot = 0; slot < binder.scope().size(); ++slot) {
      if (binder.scope()[slot].used) binder_.BindColumn(slot);
    }
    return {};
  }

  // Without a list of columns, the last ones may be left out.
  Status FitTargets(size_t width) {
    if (width > targets_.size() || (width < targets_.size() && !insert_.columns.empty())) {
      return SqlError(sqlstate::kSyntaxError,
                      fmt::format("INSERT has {} values for {} columns", width, targets_.size()));
    }
    targets_.resize(width);
    return {};
  }

  Status BindList() {
    TM_TRY(FitTargets(insert_.source.values.front().size()));
    sql::Binder binder(context_.environment);
    for (const std::vector<ast::Expr>& values : insert_.source.values) {
      Row& row = rows_.emplace_back(values.size());
      for (size_t index = 0; index < values.size(); ++index) {
        TM_ASSIGN(row[index], writer_.BindValue(binder, values[index], targets_[index]));
      }
    }
    return {};
  }

  // For INSERT ... SELECT. `rows_` gets one row, which casts the query's outputs to the columns'
  // types.
  Status BindQuery() {
    std::vector<sql::DataType> types;
    for (const size_t position : targets_) types.push_back(table_.columns[position].type);
    TM_ASSIGN(query_, PlanSelect(insert_.source, context_, types));
    TM_TRY(FitTargets(query_.columns->size()));
    Row& row = rows_.emplace_back(targets_.size());
    for (size_t index = 0; index < row.size(); ++index) {
      const sql::Expr output{
          .kind = sql::Expr::Kind::kColumn, .type = (*query_.columns)[index].type, .slot = index};
      TM_ASSIGN(row[index], binder_.Coerce(output, types[index], sql::CastContext::kAssignment,
                                           table_.columns[targets_[index]].name));
    }
    return {};
  }

  Status RunQuery(const RowSink& out) {
    // A query of this same table must not see the new rows.
    const auto& from = insert_.source.table;
    const bool gathers = from && from->name.parts.back() == table_.name;
    std::vector<sql::Values> gathered;
    const auto take = [&](std::span<const sql::Value> outputs) {
      if (!gathers) return Take(rows_.front(), outputs, out);
      gathered.emplace_back(outputs.begin(), outputs.end());
      return memory_.Add(SizeOfRow(outputs));
    };
    TM_TRY(query_.run(take));
    for (const sql::Values& outputs : gathered) TM_TRY(Take(rows_.front(), outputs, out));
    return {};
  }

  Status Take(const Row& row, std::span<const sql::Value> outputs, const RowSink& out) {
    if (context_.stop.stop_requested()) return Stopped();
    sql::Frame frame{outputs, context_.stop};
    for (size_t index = 0; index < row.size(); ++index) {
      const size_t position = targets_[index];
      TM_ASSIGN(new_row_[position],
                row[index] ? Evaluate(*row[index], frame) : writer_.DefaultOf(position));
      TM_TRY(frame.Hold(new_row_[position], table_.columns[position].type));
    }
    TM_TRY(writer_.FillDefaults(targets_, new_row_));
    TM_ASSIGN(const bool written, Write());
    if (!written) return {};
    ++count_;
    return returning_.Emit({slots_, context_.stop}, out);
  }

  // Returns whether a row was written. If so, the row as written is at the front of `slots_`.
  Result<bool> Write() {
    if (insert_.on_conflict == OnConflict::kFail) {
      TM_TRY(writer_.Insert(new_row_));
    } else {
      TM_ASSIGN(const std::string key, writer_.KeyOf(new_row_));
      TM_ASSIGN(const bool conflicts, writer_.finder().Find(key));
      if (conflicts) return Resolve(key);
      TM_TRY(writer_.InsertAbsent(key, new_row_));
      TM_TRY(NoteWritten(key));
    }
    std::ranges::move(new_row_, slots_.begin());
    slots_[new_row_.size()] = {};
    return true;
  }

  Result<bool> Resolve(const std::string& key) {
    if (insert_.on_conflict == OnConflict::kSkip) return false;
    if (written_.contains(key)) {
      return SqlError(sqlstate::kCardinalityViolation,
                      fmt::format("ON CONFLICT DO UPDATE would change the row {} twice",
                                  table_.DescribeKey(writer_.finder().cells())),
                      "give each key once");
    }
    TM_TRY(writer_.finder().Load(binder_.scope(), slots_));
    TM_ASSIGN(const bool wanted, Holds(where_, {slots_, context_.stop}));
    if (!wanted) return false;
    TM_TRY(writer_.Update(writer_.finder(), assignments_, slots_));
    TM_TRY(writer_.Finish());
    TM_TRY(NoteWritten(key));
    return true;
  }

  Status NoteWritten(const std::string& key) {
    if (insert_.on_conflict != OnConflict::kUpdate) return {};
    written_.insert(key);
    return memory_.Add(kNodeBytes + key.size());
  }

  const ast::Insert& insert_;
  Context& context_;
  const Descriptor& table_;
  TableWriter writer_;
  sql::Binder binder_;
  std::vector<size_t> targets_;
  std::vector<Row> rows_;
  Plan query_;
  Assignments assignments_;
  sql::Expr where_;
  Outputs returning_;

  sql::Values slots_;
  const std::span<sql::Value> new_row_;
  std::set<std::string> written_;
  MemoryAccount memory_;
  size_t count_ = 0;
};

}  // namespace

Result<Plan> PlanInsert(const ast::Insert& insert, Context& context) {
  TM_ASSIGN(const DescriptorPtr table, context.transaction->Table(insert.table.name));
  const auto insertion = std::make_shared<Insertion>(insert, context, table);
  TM_TRY(insertion->Bind());
  return Plan{insertion->returning().ColumnsIfAny(),
              [insertion](const RowSink& out) { return insertion->Run(out); }};
}

}  // namespace tidemark::store
