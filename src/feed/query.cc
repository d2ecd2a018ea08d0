#include "feed/query.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/utf8.h"
#include "feed/query_plan.h"
#include "row/matching_column.h"
#include "sql/sqlstate.h"
#include "sql/value/datetime.h"
#include "sql/value/text_form.h"

namespace tidemark {
namespace {

using Input = QueryPlan::Input;
using Formula = QueryPlan::Formula;

// Writes a composite's text form, in which a null field is empty and any other is quoted.
void AppendComposite(std::span<const Cell> fields, std::string& out) {
  for (const Cell& field : fields) {
    out += &field == fields.data() ? '(' : ',';
    if (field.state != Cell::State::kText) continue;
    out += '"';
    for (const char c : field.text) out.append(c == '"' || c == '\\' ? 2 : 1, c);
    out += '"';
  }
  out += ')';
}

// Replaces the evaluator's error, whose text may quote a value that the query does not select.
Error Failed(std::string_view part, const Error& error) {
  if (error.stopped()) return error;
  constexpr auto kMeanings = std::to_array<std::pair<std::string_view, const char*>>({
      {"22012", "a division by zero"},
      {"22021", "text that is not valid UTF-8"},
      {"22003", "a number out of range"},
      {"22008", "a time out of range"},
      {"54000", "a value that is too large"},
  });
  const auto* known = std::ranges::find_if(
      kMeanings, [&](const auto& meaning) { return meaning.first == error.sqlstate; });
  return {fmt::format("the query's {} fails on {} (SQLSTATE {})", part,
                      known == kMeanings.end() ? "a value that it cannot read" : known->second,
                      error.sqlstate),
          "create the feed anew with a query that allows for it", Retry::kAfterRemedy,
          ErrorKind::kUnfitRow};
}

}  // namespace

// The query's results for one row at a time. They last until the next Begin.
class Projector::Evaluation {
 public:
  Evaluation(Query& query, std::stop_token stop) : query_(query), stop_(std::move(stop)) {}

  Status Begin(const Row& row) {
    if (row.table != row_.table) {
      TM_ASSIGN(plan_, query_.PlanFor(row.table));
      values_.resize(plan_->inputs.size());
      texts_.resize(plan_->formulas.size());
    }
    row_ = row;
    is_loaded_.assign(plan_->inputs.size(), false);
    AlignPrevious();
    cells_.assign(plan_->formulas.size(), Cell::Unavailable());
    for (const size_t place : plan_->output.key) {
      cells_[place] = row.cells[plan_->formulas[place].expr.slot];
    }
    return {};
  }

  // Whether the row passes the WHERE clause. Nothing if that depends on an unavailable cell.
  Result<std::optional<bool>> Matches() {
    if (!plan_->condition) return std::optional(true);
    const auto value = Evaluate(*plan_->condition);
    if (!value) return Failed("WHERE", value.error());
    if (!*value) return std::optional<bool>();
    return std::optional((*value)->is_true());
  }

  // Computes every output, and returns the first error. An output that fails stays unavailable.
  Status Compute() {
    Status first;
    for (size_t place = 0; place < cells_.size(); ++place) {
      const Formula& formula = plan_->formulas[place];
      std::string& text = texts_[place];
      text.clear();
      if (formula.is_input) {
        cells_[place] = CellOf(plan_->inputs[formula.expr.slot], text);
      } else if (const auto value = Evaluate(formula); !value) {
        if (first) first = Failed(plan_->output.columns[place].name, value.error());
      } else if (*value) {
        if (!(*value)->is_null()) AppendText(**value, formula.expr.type, text);
        cells_[place] = (*value)->is_null() ? Cell{} : Cell::Text(text);
      }
    }
    return first;
  }

  const TableVersion* table() const { return &plan_->output; }
  std::span<const Cell> cells() const { return cells_; }

 private:
  // Matches the old row's cells to the present columns, since it may predate a schema change.
  void AlignPrevious() {
    previous_ = row_.before;
    if (row_.before_table == nullptr || row_.before_table == row_.table) return;
    aligned_.clear();
    for (const Column& column : row_.table->columns) {
      const auto old = FindMatchingColumn(*row_.table, aligned_.size(), *row_.before_table);
      const bool is_same = old && row_.before_table->columns[*old].type.kind == column.type.kind;
      aligned_.push_back(is_same ? row_.before[*old] : Cell{});
    }
    previous_ = aligned_;
  }

  std::string_view OperationName() const {
    if (row_.operation == Operation::kDelete) return "delete";
    if (!query_.diff_) return "upsert";
    return row_.operation == Operation::kUpdate ? "update" : "insert";
  }

  // `text` must be empty. The returned cell may point into it.
  Cell CellOf(const Input& input, std::string& text) const {
    switch (input.kind) {
      case Input::Kind::kColumn:
        return row_.cells[input.position];
      case Input::Kind::kPreviousColumn:
        return previous_.empty() ? Cell{} : previous_[input.position];
      case Input::Kind::kPreviousRow:
        if (previous_.empty()) return {};
        AppendComposite(previous_, text);
        break;
      case Input::Kind::kOperation:
        return Cell::Text(OperationName());
      case Input::Kind::kTime:
        AppendText(sql::Value(sql::ToMicros(row_.timestamp)), input.type, text);
        break;
      case Input::Kind::kWritten:
        text = row_.written_at().ToString();
        break;
      case Input::Kind::kUpdated:
        text = row_.timestamp.ToString();
        break;
      case Input::Kind::kCreated:
        text = query_.created_.ToString();
        break;
    }
    return Cell::Text(text);
  }

  // Returns whether the slot is available.
  Result<bool> Load(size_t slot) {
    if (is_loaded_[slot]) return true;
    const Input& input = plan_->inputs[slot];
    scratch_.clear();
    const Cell cell = CellOf(input, scratch_);
    if (cell.is_unavailable()) return false;
    if (!IsAscii(cell.text) && !IsUtf8(cell.text)) {
      return SqlError(sqlstate::kBadEncoding, "it is not UTF-8");
    }
    if (cell.is_null()) {
      values_[slot] = {};
    } else if (input.is_loose) {
      TM_ASSIGN(values_[slot], ParseValue(cell.text, input.type));
    } else {
      TM_TRY(RestoreValue(cell.text, input.type, values_[slot]));
    }
    is_loaded_[slot] = true;
    return true;
  }

  // Returns nothing if the formula reads an unavailable cell.
  Result<std::optional<sql::Value>> Evaluate(const Formula& formula) {
    for (const size_t slot : formula.slots) {
      TM_ASSIGN(const bool is_available, Load(slot));
      if (!is_available) return std::optional<sql::Value>();
    }
    TM_ASSIGN(sql::Value value, sql::Evaluate(formula.expr, {values_, stop_}));
    return std::optional(std::move(value));
  }

  Query& query_;
  const std::stop_token stop_;
  const QueryPlan* plan_ = nullptr;
  Row row_;
  std::span<const Cell> previous_;
  std::vector<Cell> aligned_;
  sql::Values values_;  // By slot.
  std::vector<bool> is_loaded_;
  std::string scratch_;
  std::vector<Cell> cells_;
  std::vector<std::string> texts_;  // The text of each output that was computed.
};

Query::Query() = default;
Query::~Query() = default;

Result<std::unique_ptr<Query>> Query::Open(const std::string& text, const EncoderOptions& options,
                                           Timestamp created) {
  std::unique_ptr<Query> query(new Query());
  TM_ASSIGN(sql::FeedQuery parsed, sql::ParseFeedQuery(text));
  query->parsed_ = std::make_unique<sql::FeedQuery>(std::move(parsed));
  query->diff_ = options.diff;
  query->sends_before_ = options.shows_old_rows();
  query->created_ = created;
  return query;
}

Result<TableVersion> Query::Describe(const TableVersion& table) const {
  TM_ASSIGN(QueryPlan plan, QueryPlan::Compile(*parsed_, table));
  return std::move(plan.output);
}

Result<const QueryPlan*> Query::PlanFor(const TableVersion* table) {
  const std::lock_guard lock(mutex_);
  if (const auto found = plans_.find(table); found != plans_.end()) return found->second.get();
  auto plan = QueryPlan::Compile(*parsed_, *table);
  if (!plan) {
    return Error{plan.error().ToString(),
                 "the changes before that are delivered; end the feed with tidemark drop or CANCEL "
                 "JOB, and create it with a query for the table as it is now"};
  }
  return (plans_[table] = std::make_unique<QueryPlan>(*std::move(plan))).get();
}

Projector::Projector(Query& query, std::stop_token stop)
    : query_(query),
      after_(std::make_unique<Evaluation>(query, stop)),
      before_(std::make_unique<Evaluation>(query, std::move(stop))) {}
Projector::Projector(Projector&&) noexcept = default;
Projector::~Projector() = default;

Status Projector::Project(const Row& row, RowBatch& out) {
  if (IsNotice(row.operation)) {
    Row notice = row;
    // A sink may send a truncate or a drop as deletes, which must have the query's shape.
    if (row.operation != Operation::kDefine) {
      if (const auto plan = query_.PlanFor(row.table)) notice.table = &(*plan)->output;
    }
    out.Append(notice);
    return {};
  }
  TM_TRY(after_->Begin(row));
  const auto matches = after_->Matches();
  if (matches && *matches == false) return {};
  Row projected = row;
  projected.table = after_->table();
  projected.before_table = nullptr;
  projected.before = {};
  // If the condition cannot be decided, only the row's key is sent, so that the row is neither lost
  // nor disclosed.
  const bool is_known = matches && matches->has_value();
  const Status computed = is_known ? after_->Compute() : matches ? Status() : matches.error();
  projected.cells = after_->cells();
  const Row old{row.operation, row.timestamp, row.before_table, row.before};
  if (is_known && query_.sends_before_ && old.table != nullptr && before_->Begin(old)) {
    (void)before_->Compute();
    projected.before_table = before_->table();
    projected.before = before_->cells();
  }
  out.Append(projected);
  return computed;
}

}  // namespace tidemark
