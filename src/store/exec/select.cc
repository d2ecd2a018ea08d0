#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "sql/sqlstate.h"
#include "store/exec/from.h"
#include "store/exec/grouping.h"
#include "store/exec/outputs.h"

namespace tidemark::store {
namespace {

namespace ast = sql::ast;
using sql::Expr;
using sql::Values;

// Binds and runs one SELECT.
class Selection {
 public:
  Selection(const ast::Select& select, Context& context, std::unique_ptr<From> from)
      : select_(select),
        context_(context),
        from_(std::move(from)),
        binder_(context.environment, from_->Scope()),
        sorted_memory_(context.memory),
        seen_memory_(context.memory) {}

  const ResultColumns& columns() const { return outputs_.columns; }

  Status Bind(std::span<const sql::DataType> hints) {
    if (select_.order_by.size() > kColumnsMax || select_.group_by.size() > kColumnsMax) {
      return SqlError(sqlstate::kTooComplex,
                      fmt::format("ORDER BY and GROUP BY have at most {} terms", kColumnsMax));
    }
    TM_ASSIGN(where_, binder_.BindCondition(select_.where, "WHERE"));
    TM_ASSIGN(limit_, BindCount(select_.limit, "LIMIT"));
    TM_ASSIGN(offset_, BindCount(select_.offset, "OFFSET"));
    binder_.AllowAggregates();
    TM_ASSIGN(outputs_, Outputs::Bind(binder_, select_.targets, hints));
    TM_ASSIGN(having_, binder_.BindCondition(select_.having, "HAVING"));
    for (const ast::Ordering& ordering : select_.order_by) {
      TM_ASSIGN(Expr value, BindTerm(ordering.value, true));
      sort_by_.push_back(std::ranges::find(outputs_.values, value) - outputs_.values.begin());
      if (sort_by_.back() < outputs_.values.size()) continue;
      if (select_.distinct) {
        return SqlError(sqlstate::kBadColumnReference, "SELECT DISTINCT sorts only by its outputs");
      }
      outputs_.values.push_back(std::move(value));
    }
    if (!binder_.aggregates().empty() || select_.having || !select_.group_by.empty()) {
      return BindGrouping();
    }
    if (ComesInOrder()) sort_by_.clear();
    return {};
  }

  Result<std::string> Run(const RowSink& out) {
    out_ = &out;
    TM_ASSIGN(to_skip_, CountOf(offset_, 0));
    TM_ASSIGN(to_send_, CountOf(limit_, INT64_MAX));
    Values slots(binder_.scope().size());
    const auto visit = [&]() -> Result<bool> {
      if (!grouping_) return Produce(slots);
      TM_TRY(grouping_->Add({slots, context_.stop}));
      return true;
    };
    if (to_send_ > 0) TM_TRY(from_->Scan(where_, binder_.scope(), slots, visit));
    if (grouping_ && to_send_ > 0) {
      TM_TRY(grouping_->Finish([this](const Values& group) { return Produce(group); }));
    }
    TM_TRY(SortAndCut());
    for (const Values& row : sorted_) TM_TRY(Send(row));
    return fmt::format("SELECT {}", sent_);
  }

 private:
  Result<Expr> BindCount(const std::optional<ast::Expr>& count, std::string_view what) const {
    return sql::Binder(context_.environment)
        .BindAs(count.value_or(ast::Expr{}), {sql::Scalar::kInt8}, what);
  }

  Result<uint64_t> CountOf(const Expr& count, uint64_t absent) const {
    TM_ASSIGN(const sql::Value value, Evaluate(count, {{}, context_.stop}));
    if (value.is_null()) return absent;
    if (value.integer() >= 0) return value.integer();
    return SqlError(sqlstate::kBadParameterValue, "LIMIT and OFFSET cannot be negative");
  }

  // A term of ORDER BY or GROUP BY, which may be an output's number or name.
  Result<Expr> BindTerm(const ast::Expr& term, bool prefers_outputs) {
    if (context_.stop.stop_requested()) return Stopped();
    if (term.kind == ast::Expr::Kind::kLiteral) {
      const size_t number = term.type.is_integer() ? ParseNumber<size_t>(term.text).value_or(0) : 0;
      if (number >= 1 && number <= columns().size()) return outputs_.values[number - 1];
      return SqlError(sqlstate::kBadColumnReference,
                      fmt::format("the result has no column number {}", Abbreviate(term.text, 40)));
    }
    if (term.kind == ast::Expr::Kind::kColumn && term.table.empty() &&
        (prefers_outputs ||
         std::ranges::count(binder_.scope(), term.text, &sql::ScopeColumn::name) == 0)) {
      const Expr* named = nullptr;
      for (size_t at = 0; at < columns().size(); ++at) {
        if (columns()[at].name != term.text) continue;
        if (named != nullptr && *named != outputs_.values[at]) {
          return SqlError(sqlstate::kBadColumnReference,
                          fmt::format("several outputs are named \"{}\"", term.text),
                          "give the output's number");
        }
        named = &outputs_.values[at];
      }
      if (named != nullptr) return *named;
    }
    TM_ASSIGN(Expr value, binder_.Bind(term));
    TM_TRY(binder_.Unify({&value}, ""));
    return value;
  }

  bool HasAggregate(const Expr& expr) const {
    if (expr.kind == Expr::Kind::kColumn) return expr.slot >= binder_.scope().size();
    return std::ranges::any_of(expr.args, [this](const Expr& arg) { return HasAggregate(arg); });
  }

  Status BindGrouping() {
    std::vector<Expr> keys;
    for (const ast::Expr& term : select_.group_by) {
      TM_ASSIGN(Expr key, BindTerm(term, false));
      if (HasAggregate(key)) {
        return SqlError(sqlstate::kGroupingError, "an aggregate is not allowed in GROUP BY");
      }
      if (std::ranges::count(keys, key) == 0) keys.push_back(std::move(key));
    }
    // With the whole primary key, a group is one row, and so every column has one value.
    const auto is_grouped = [&](size_t slot) {
      return std::ranges::any_of(keys, [&](const Expr& key) {
        return key.kind == Expr::Kind::kColumn && key.slot == slot;
      });
    };
    const bool by_row = !from_->Order().empty() && std::ranges::all_of(from_->Order(), is_grouped);
    grouping_.emplace(std::move(keys), binder_.aggregates(), binder_.scope().size(),
                      context_.memory);
    if (by_row) return {};
    for (const Expr& value : outputs_.values) TM_TRY(grouping_->Check(value, binder_.scope()));
    return grouping_->Check(having_, binder_.scope());
  }

  bool ComesInOrder() const {
    const std::span<const size_t> order = from_->Order();
    for (size_t index = 0; index < sort_by_.size(); ++index) {
      const Expr& value = outputs_.values[sort_by_[index]];
      if (index >= order.size() || value.kind != Expr::Kind::kColumn ||
          value.slot != order[index] || select_.order_by[index].descending) {
        return false;
      }
    }
    return true;
  }

  // Takes a row or a group, and returns whether more are wanted.
  Result<bool> Produce(const Values& slots) {
    const sql::Frame frame{slots, context_.stop};
    TM_ASSIGN(const bool kept, Holds(having_, frame));
    if (!kept) return true;
    TM_TRY(outputs_.Evaluate(frame, row_));
    if (select_.distinct) {
      std::string key;
      for (size_t at = 0; at < row_.size(); ++at) AppendKey(row_[at], columns()[at].type, key);
      if (!seen_.insert(key).second) return true;
      TM_TRY(seen_memory_.Add(kNodeBytes + key.size()));
    }
    if (sort_by_.empty()) {
      TM_TRY(Send(row_));
      return sent_ < to_send_;
    }
    TM_TRY(sorted_memory_.Add(SizeOfRow(row_)));
    sorted_.push_back(std::move(row_));
    row_.clear();
    if (sorted_.size() / 2 > std::max<uint64_t>(to_skip_ + to_send_, 1000)) TM_TRY(SortAndCut());
    return true;
  }

  // Keeps only the rows that LIMIT can reach, so that a top ten needs little memory.
  Status SortAndCut() {
    std::ranges::stable_sort(sorted_, [this](const Values& left, const Values& right) {
      if (context_.stop.stop_requested()) return false;
      for (size_t index = 0; index < sort_by_.size(); ++index) {
        const size_t at = sort_by_[index];
        const int order = Compare(left[at], right[at], outputs_.values[at].type);
        if (order == 0) continue;
        const ast::Ordering& how = select_.order_by[index];
        return (order < 0) !=
               (left[at].is_null() || right[at].is_null() ? how.nulls_first : how.descending);
      }
      return false;
    });
    if (context_.stop.stop_requested()) return Stopped();
    size_t bytes = sorted_memory_.bytes();
    for (; sorted_.size() > to_skip_ + to_send_; sorted_.pop_back()) {
      bytes -= SizeOfRow(sorted_.back());
    }
    return sorted_memory_.Set(bytes);
  }

  Status Send(const Values& row) {
    if (context_.stop.stop_requested()) return Stopped();
    if (to_skip_ > 0) {
      --to_skip_;
      return {};
    }
    ++sent_;
    return (*out_)(std::span(row).first(columns().size()));
  }

  const ast::Select& select_;
  Context& context_;
  const std::unique_ptr<From> from_;
  sql::Binder binder_;
  Expr where_;
  Expr having_;
  Expr limit_;
  Expr offset_;
  Outputs outputs_;
  std::vector<size_t> sort_by_;  // Places in the outputs. Empty if there is no need to sort.
  std::optional<Grouping> grouping_;

  const RowSink* out_ = nullptr;
  uint64_t to_skip_ = 0;
  uint64_t to_send_ = 0;
  uint64_t sent_ = 0;
  Values row_;
  std::vector<Values> sorted_;
  MemoryAccount sorted_memory_;
  std::set<std::string> seen_;
  MemoryAccount seen_memory_;
};

}  // namespace

Result<Plan> PlanSelect(const ast::Select& select, Context& context,
                        std::span<const sql::DataType> hints) {
  TM_ASSIGN(auto from, From::Bind(select, context));
  const auto selection = std::make_shared<Selection>(select, context, std::move(from));
  TM_TRY(selection->Bind(hints));
  return Plan{selection->columns(),
              [selection](const RowSink& out) { return selection->Run(out); }};
}

}  // namespace tidemark::store
