#include "rules/query_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "rules/query_collation.h"
#include "sql/expr/binder.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

namespace ast = sql::ast;
using Parsed = ast::Expr::Kind;
using Input = QueryPlan::Input;
using sql::Scalar;

constexpr size_t kOutputsMax = 1664;

// What a query can ask about the change itself. A name with brackets is a function's.
struct Fact {
  std::string_view name;
  Input::Kind kind;
  Scalar type;
};

constexpr auto kFacts = std::to_array<Fact>({
    {"event_op()", Input::Kind::kOperation, Scalar::kText},
    {"statement_timestamp()", Input::Kind::kTime, Scalar::kTimestampTz},
    {"transaction_timestamp()", Input::Kind::kTime, Scalar::kTimestampTz},
    {"crdb_internal_mvcc_timestamp", Input::Kind::kWritten, Scalar::kNumeric},
    {"event_schema_timestamp()", Input::Kind::kUpdated, Scalar::kNumeric},
    {"changefeed_creation_timestamp()", Input::Kind::kCreated, Scalar::kNumeric},
});

// Returns nothing if the evaluator lacks the type.
std::optional<sql::DataType> DataTypeOf(const Type& type) {
  auto known = sql::DataType::FromOid(type.built_in_oid);
  if (!known || known->is_unknown()) return std::nullopt;
  const Type& scalar = known->array ? type.members.front() : type;
  if (known->scalar != Scalar::kNumeric) known->modifier = scalar.modifier;
  return known;
}

Type CompositeOf(const TableVersion& table) {
  Type type{.kind = TypeKind::kComposite, .name = "record"};
  for (const Column& column : table.columns) {
    type.members.push_back(column.type);
    type.field_names.push_back(column.name);
  }
  return type;
}

void CollectSlots(const sql::Expr& expr, std::vector<size_t>& slots) {
  if (expr.kind == sql::Expr::Kind::kColumn && std::ranges::count(slots, expr.slot) == 0) {
    slots.push_back(expr.slot);
  }
  for (const sql::Expr& arg : expr.args) CollectSlots(arg, slots);
}

class Compiler {
 public:
  Compiler(const sql::FeedQuery& query, const TableVersion& table) : query_(query), table_(table) {
    for (const bool is_previous : {false, true}) {
      for (size_t position = 0; position < table.columns.size(); ++position) {
        AddSlot(is_previous ? sql::kPreviousRow : query.table.alias, table.columns[position],
                is_previous ? Input::Kind::kPreviousColumn : Input::Kind::kColumn, position);
      }
    }
    AddSlot("", {.name = std::string(sql::kPreviousRow), .type = CompositeOf(table)},
            Input::Kind::kPreviousRow);
    for (const auto& [name, kind, type] : kFacts) {
      AddSlot("", {.name = std::string(name), .type = sql::DataType{type}.ToRowType()}, kind);
    }
    environment_.setting = [](std::string_view) -> Result<std::string> {
      return Lacks("a session's settings", "write the value in its place");
    };
    binder_.emplace(environment_, scope_);
  }

  Result<QueryPlan> Run() {
    plan_.output = table_;
    plan_.output.columns.clear();
    for (const ast::Named& output : query_.outputs) {
      TM_TRY(output.value.kind == Parsed::kStar ? AddEvery(output.value.table) : Add(output));
    }
    for (size_t& part : plan_.output.key) part = PlaceOfKeyColumn(part);
    if (query_.condition) {
      TM_ASSIGN(const ast::Expr parsed, Collated(*query_.condition, nullptr));
      TM_ASSIGN(sql::Expr condition, binder_->BindCondition(parsed, "WHERE"));
      TM_ASSIGN(plan_.condition, FormulaOf(std::move(condition)));
    }
    return std::move(plan_);
  }

 private:
  // A type that the evaluator lacks is treated as text, in the places that CheckPlace allows.
  void AddSlot(std::string_view table, const Column& column, Input::Kind kind,
               size_t position = 0) {
    const sql::DataType type = DataTypeOf(column.type).value_or(sql::DataType{Scalar::kText});
    scope_.push_back({std::string(table), column.name, type});
    columns_.push_back(column);
    plan_.inputs.push_back(
        {kind, position, type, type.array || column.type.kind == TypeKind::kJson});
  }

  Status AddEvery(const std::string& table) {
    const size_t width = table_.columns.size();
    if (!table.empty() && table != query_.table.alias && table != sql::kPreviousRow) {
      return SqlError(sqlstate::kUnknownTable, fmt::format("it reads no table \"{}\"", table));
    }
    for (size_t position = 0; position < width; ++position) {
      const size_t slot = position + (table == sql::kPreviousRow ? width : 0);
      TM_TRY(Append(columns_[slot], {binder_->BindColumn(slot), {slot}, true}));
    }
    return {};
  }

  Status Add(const ast::Named& output) {
    if (output.name == "__crdb__")
      return Lacks("an output called __crdb__", "give it another name");
    TM_ASSIGN(const ast::Expr parsed, Collated(output.value, &kAlone));
    TM_ASSIGN(sql::Expr expr, binder_->Bind(parsed));
    TM_ASSIGN(const sql::DataType type, binder_->Unify({&expr}, output.name));
    TM_ASSIGN(QueryPlan::Formula formula, FormulaOf(std::move(expr)));
    formula.is_input = parsed.kind == Parsed::kColumn;
    Column column = formula.is_input ? columns_[formula.expr.slot]
                                     : Column{"", type.oid(), type.modifier, type.ToRowType()};
    column.name = output.name;
    return Append(std::move(column), std::move(formula));
  }

  // A name that recurs gets a number, as in CockroachDB.
  Status Append(Column column, QueryPlan::Formula formula) {
    if (plan_.formulas.size() == kOutputsMax) {
      return SqlError(sqlstate::kLimitExceeded,
                      fmt::format("a query has at most {} outputs", kOutputsMax));
    }
    const std::string name = column.name;
    while (!names_.insert(column.name).second) {
      column.name = fmt::format("{}_{}", name, ++repeats_[name]);
    }
    plan_.output.columns.push_back(std::move(column));
    plan_.formulas.push_back(std::move(formula));
    return {};
  }

  size_t PlaceOfKeyColumn(size_t position) {
    const auto place = plan_.output.FindColumn(table_.columns[position].name);
    if (place && plan_.formulas[*place].is_input && plan_.formulas[*place].expr.slot == position) {
      return *place;
    }
    plan_.output.columns.push_back(table_.columns[position]);
    plan_.output.columns.back().is_hidden = true;
    plan_.formulas.push_back({binder_->BindColumn(position), {position}, true});
    return plan_.formulas.size() - 1;
  }

  static Result<QueryPlan::Formula> FormulaOf(sql::Expr expr) {
    if (IsVolatile(expr)) {
      return Lacks("functions whose result varies", "a repeat has to equal the first message");
    }
    QueryPlan::Formula formula{std::move(expr)};
    CollectSlots(formula.expr, formula.slots);
    return formula;
  }

  Result<ast::Expr> Collated(const ast::Expr& parsed, const ast::Expr* parent) {
    TM_ASSIGN(ast::Expr prepared, Prepare(parsed, parent));
    TM_TRY(ApplyCollations(prepared, *binder_, columns_, table_.default_collation));
    return prepared;
  }

  // Replaces each call of a function in kFacts by its slot, and checks how each column is used.
  Result<ast::Expr> Prepare(const ast::Expr& parsed, const ast::Expr* parent) {
    if (parsed.kind == Parsed::kCall && parsed.args.empty() &&
        std::ranges::count(kFacts, parsed.text + "()", &Fact::name) != 0) {
      return ast::Expr{Parsed::kColumn, parsed.text + "()"};
    }
    if (parsed.kind == Parsed::kColumn) TM_TRY(CheckPlace(parsed, parent));
    ast::Expr prepared{parsed.kind, parsed.text, {}, parsed.table, parsed.type, 0, parsed.distinct};
    for (const ast::Expr& arg : parsed.args) {
      TM_ASSIGN(prepared.args.emplace_back(), Prepare(arg, &parsed));
    }
    return prepared;
  }

  // Text can stand in for another type only where the type's own rules do not matter.
  Status CheckPlace(const ast::Expr& reference, const ast::Expr* parent) {
    if (reference.table != query_.table.alias && reference.table != sql::kPreviousRow &&
        table_.FindColumn(reference.table)) {
      return Lacks("access to a composite's fields", "select the whole column");
    }
    TM_ASSIGN(const sql::Expr bound, binder_->Bind(reference));
    const Column& column = columns_[bound.slot];
    if (DataTypeOf(column.type) || parent == &kAlone) return {};
    if (parent != nullptr) {
      const auto is_call = [&](std::string_view name) {
        return parent->kind == Parsed::kCall && parent->text == name;
      };
      const bool tests_equality =
          is_call("=") || is_call("<>") || is_call("is distinct from") ||
          parent->kind == Parsed::kIn ||
          (parent->kind == Parsed::kSimpleCase && &reference == parent->args.data());
      // A composite IS NULL if all its fields are.
      const bool is_composite = column.type.kind == TypeKind::kComposite &&
                                plan_.inputs[bound.slot].kind != Input::Kind::kPreviousRow;
      if ((parent->kind == Parsed::kCast && parent->type.is_string()) ||
          (is_call("is null") && !is_composite) ||
          (column.type.is_enum &&
           (tests_equality || is_call("to_jsonb") || is_call("jsonb_build_object")))) {
        return {};
      }
    }
    return Lacks(fmt::format("this use of {}, whose type is {}", column.name, column.type.name),
                 "select it as it is, or cast it to text");
  }

  static inline const ast::Expr kAlone;  // Stands in as the parent of a whole output.

  const sql::FeedQuery& query_;
  const TableVersion& table_;
  std::vector<sql::ScopeColumn> scope_;
  std::vector<Column> columns_;  // By slot.
  sql::Environment environment_;
  std::optional<sql::Binder> binder_;
  std::set<std::string> names_;
  std::map<std::string, int> repeats_;
  QueryPlan plan_;
};

}  // namespace

Result<QueryPlan> QueryPlan::Compile(const sql::FeedQuery& query, const TableVersion& table) {
  return Compiler(query, table).Run().map_error(sql::InFeedQuery);
}

bool QueryPlan::Reads(size_t position) const {
  const auto reads = [&](const Formula& formula) {
    return std::ranges::any_of(formula.slots, [&](size_t slot) {
      const Input& input = inputs[slot];
      return input.kind == Input::Kind::kPreviousRow ||
             (input.kind < Input::Kind::kPreviousRow && input.position == position);
    });
  };
  return (condition && reads(*condition)) || std::ranges::any_of(formulas, reads);
}

bool QueryPlan::ReadsChange(size_t place) const {
  return std::ranges::any_of(formulas[place].slots, [&](size_t slot) {
    return inputs[slot].kind != Input::Kind::kColumn;
  });
}

}  // namespace tidemark
