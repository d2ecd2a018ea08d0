#include "rules/evaluation.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/utf8.h"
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
  return {fmt::format("{} fails on {} (SQLSTATE {})", part,
                      known == kMeanings.end() ? "a value that it cannot read" : known->second,
                      error.sqlstate),
          "change it with ALTER CHANGEFEED, or create the feed anew", Retry::kAfterRemedy,
          ErrorKind::kUnfitRow};
}

}  // namespace

void Evaluation::Begin(const QueryPlan& plan, const Row& row) {
  plan_ = &plan;
  row_ = &row;
  if (values_.size() < plan.inputs.size()) values_.resize(plan.inputs.size());
  if (texts_.size() < plan.formulas.size()) texts_.resize(plan.formulas.size());
  is_loaded_.assign(plan.inputs.size(), false);
  previous_ = AlignBefore(row, aligned_);
}

Result<std::optional<bool>> Evaluation::Matches() {
  if (!plan_->condition) return std::optional(true);
  const auto value = Evaluate(*plan_->condition);
  if (!value) return Failed("WHERE", value.error());
  if (!*value) return std::optional<bool>();
  return std::optional((*value)->is_true());
}

void Evaluation::KeepOnlyKey() {
  cells_.assign(plan_->formulas.size(), Cell::Unavailable());
  for (const size_t place : plan_->output.key)
    cells_[place] = row_->cells[plan_->formulas[place].expr.slot];
}

Status Evaluation::Compute() {
  KeepOnlyKey();
  Status first;
  for (size_t place = 0; place < cells_.size(); ++place) {
    const Formula& formula = plan_->formulas[place];
    std::string& text = texts_[place];
    text.clear();
    if (formula.is_input) {
      cells_[place] = CellOf(plan_->inputs[formula.expr.slot], text);
    } else if (const auto value = Evaluate(formula); !value) {
      if (first) first = Failed("the query's " + plan_->output.columns[place].name, value.error());
    } else if (*value) {
      if (!(*value)->is_null()) AppendText(**value, formula.expr.type, text);
      cells_[place] = (*value)->is_null() ? Cell{} : Cell::Text(text);
    }
  }
  return first;
}

std::string_view Evaluation::OperationName() const {
  if (row_->operation == Operation::kDelete) return "delete";
  if (!diff_) return "upsert";
  return row_->operation == Operation::kUpdate ? "update" : "insert";
}

Cell Evaluation::CellOf(const Input& input, std::string& text) const {
  switch (input.kind) {
    case Input::Kind::kColumn:
      return row_->cells[input.position];
    case Input::Kind::kPreviousColumn:
      return previous_.empty() ? Cell{} : previous_[input.position];
    case Input::Kind::kPreviousRow:
      if (previous_.empty()) return {};
      AppendComposite(previous_, text);
      break;
    case Input::Kind::kOperation:
      return Cell::Text(OperationName());
    case Input::Kind::kTime:
      AppendText(sql::Value(sql::ToMicros(row_->timestamp)), input.type, text);
      break;
    case Input::Kind::kWritten:
      text = row_->written_at().ToString();
      break;
    case Input::Kind::kUpdated:
      text = row_->timestamp.ToString();
      break;
    case Input::Kind::kCreated:
      text = created_.ToString();
      break;
  }
  return Cell::Text(text);
}

Result<bool> Evaluation::Load(size_t slot) {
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

Result<std::optional<sql::Value>> Evaluation::Evaluate(const Formula& formula) {
  for (const size_t slot : formula.slots) {
    TM_ASSIGN(const bool is_available, Load(slot));
    if (!is_available) return std::optional<sql::Value>();
  }
  TM_ASSIGN(sql::Value value, sql::Evaluate(formula.expr, {values_, stop_}));
  return std::optional(std::move(value));
}

}  // namespace tidemark
