#include "store/exec/from.h"

#include <fmt/core.h>

#include "sql/expr/builtin.h"
#include "sql/sqlstate.h"
#include "sql/time_literal.h"
#include "sql/value/datetime.h"
#include "sql/value/text_form.h"

namespace tidemark::store {
namespace {

using sql::Expr;
using sql::Scalar;
using sql::Value;

class FromTable final : public From {
 public:
  FromTable(const sql::ast::Select& select, Context& context)
      : select_(select), context_(context) {}

  Status Open() {
    if (select_.as_of) TM_TRY(OpenPastSnapshot());
    auto table = transaction().Table(select_.table->name);
    if (!table && past_ && context_.transaction->Table(select_.table->name)) {
      table.error().cause =
          fmt::format("the table {} did not exist at {}", select_.table->name.ToString(),
                      past_->snapshot().ToReadable());
      table.error().remedy = "give a later time";
    }
    TM_ASSIGN(table_, std::move(table));
    return {};
  }

  std::vector<sql::ScopeColumn> Scope() const override {
    return ScopeOf(*table_, select_.table->alias);
  }
  std::span<const size_t> Order() const override { return table_->key; }

  Status Scan(const Expr& condition, const std::vector<sql::ScopeColumn>& scope, sql::Values& slots,
              const TableReader::Visit& visit) override {
    TableReader reader(transaction(), *table_);
    return reader.Scan(condition, scope, slots, context_.stop, [&]() -> Result<bool> {
      if (select_.locks) TM_TRY(transaction().Lock(*table_, reader.row()));
      return visit();
    });
  }

 private:
  Transaction& transaction() { return past_ ? *past_ : *context_.transaction; }

  Status OpenPastSnapshot() {
    sql::Binder binder(context_.environment);
    TM_ASSIGN(Expr time, binder.Bind(*select_.as_of));
    TM_TRY(binder.Unify({&time}, ""));
    if (!context_.environment.parameters.values && !time.is_constant()) return {};
    TM_ASSIGN(Value value, Evaluate(time, {{}, context_.stop}));
    if (time.type.Is(Scalar::kInterval) && !value.is_null()) {
      TM_ASSIGN(const int64_t then,
                sql::AddInterval(sql::ToMicros(context_.environment.now), value.interval()));
      value = Value(then);
      time.type = {Scalar::kTimestampTz};
    }
    const auto timestamp = ParsePastTime(ToText(value, time.type));
    if (!timestamp) {
      return SqlError(
          sqlstate::kBadParameterValue, "AS OF SYSTEM TIME: " + timestamp.error().cause,
          "give a feed's timestamp, a date and time, or a time before now such as '-10s'");
    }
    Store& store = context_.transaction->store();
    TM_ASSIGN(Timeline::Hold hold, store.timeline().HoldAt(*timestamp, context_.stop));
    past_.emplace(store, std::move(hold));
    return {};
  }

  const sql::ast::Select& select_;
  Context& context_;
  std::optional<Transaction> past_;
  DescriptorPtr table_;
};

// Rows that are computed, and not read.
class FromComputed : public From {
 public:
  explicit FromComputed(std::stop_token stop) : stop_(std::move(stop)) {}

  std::vector<sql::ScopeColumn> Scope() const override { return scope_; }

  Status Scan(const Expr& condition, const std::vector<sql::ScopeColumn>& /*scope*/,
              sql::Values& slots, const TableReader::Visit& visit) override {
    while (!stop_.stop_requested()) {
      TM_ASSIGN(const bool has_row, Next(slots));
      if (!has_row) return {};
      TM_ASSIGN(const bool matches, Holds(condition, {slots, stop_}));
      TM_ASSIGN(const bool goes_on, matches ? visit() : true);
      if (!goes_on) return {};
    }
    return Stopped();
  }

 protected:
  virtual Result<bool> Next(sql::Values& slots) = 0;

  void AddColumn(sql::ScopeColumn column) { scope_.push_back(std::move(column)); }
  Result<Value> ValueOf(const Expr& expr) const { return Evaluate(expr, {{}, stop_}); }

 private:
  const std::stop_token stop_;
  std::vector<sql::ScopeColumn> scope_;
};

class FromValues final : public FromComputed {
 public:
  using FromComputed::FromComputed;

  // A SELECT without FROM has one row, with no columns.
  Status Open(const std::vector<std::vector<sql::ast::Expr>>& rows, sql::Binder& binder) {
    rows_.resize(std::max<size_t>(rows.size(), 1));
    for (size_t row = 0; row < rows.size(); ++row) {
      for (const sql::ast::Expr& value : rows[row]) {
        TM_ASSIGN(rows_[row].emplace_back(), binder.Bind(value));
      }
    }
    for (size_t column = 0; column < rows_.front().size(); ++column) {
      std::vector<Expr*> values;
      for (std::vector<Expr>& row : rows_) values.push_back(&row[column]);
      TM_ASSIGN(const sql::DataType type, binder.Unify(values, "VALUES"));
      AddColumn({"", fmt::format("column{}", column + 1), type});
    }
    return {};
  }

 private:
  Result<bool> Next(sql::Values& slots) override {
    if (next_ == rows_.size()) return false;
    size_t bytes = 0;
    for (size_t column = 0; column < rows_[next_].size(); ++column) {
      TM_ASSIGN(slots[column], ValueOf(rows_[next_][column]));
      TM_TRY(sql::CheckHeldSize(bytes += slots[column].size_bytes()));
    }
    ++next_;
    return true;
  }

  std::vector<std::vector<Expr>> rows_;
  size_t next_ = 0;
};

class FromSeries final : public FromComputed {
 public:
  using FromComputed::FromComputed;

  Status Open(const sql::ast::Series& series, sql::Binder& binder) {
    sql::DataType type{Scalar::kInt4};
    for (const sql::ast::Expr& arg : series.args) {
      TM_ASSIGN(args_.emplace_back(), binder.Bind(arg));
      if (args_.back().type.Is(Scalar::kInt8)) type = args_.back().type;
    }
    if (args_.size() != 2 && args_.size() != 3) return NoSuchFunction("generate_series", args_);
    for (Expr& arg : args_) {
      TM_ASSIGN(
          arg, binder.Coerce(std::move(arg), type, sql::CastContext::kImplicit, "generate_series"));
    }
    AddColumn({series.alias, series.column, type});
    return {};
  }

 private:
  Status Start() {
    const std::array targets{&next_, &last_, &step_};
    for (size_t index = 0; index < args_.size(); ++index) {
      TM_ASSIGN(const Value value, ValueOf(args_[index]));
      done_ |= value.is_null();
      if (!value.is_null()) *targets[index] = value.integer();
    }
    args_.clear();
    if (step_ != 0) return {};
    return SqlError(sqlstate::kBadParameterValue, "the step of generate_series is zero");
  }

  Result<bool> Next(sql::Values& slots) override {
    if (!args_.empty()) TM_TRY(Start());
    if (done_ || (step_ > 0 ? next_ > last_ : next_ < last_)) return false;
    slots[0] = Value(next_);
    done_ = __builtin_add_overflow(next_, step_, &next_);
    return true;
  }

  std::vector<Expr> args_;  // Cleared when the series starts.
  int64_t next_ = 0;
  int64_t last_ = 0;
  int64_t step_ = 1;
  bool done_ = false;
};

class FromJobs final : public FromComputed {
 public:
  using FromComputed::FromComputed;

  Status Open(const sql::ast::JobListing& listing, Context& context) {
    table_ = context.listings[static_cast<size_t>(listing.of)];
    request_.emplace(JobTable::Request{listing, {}, context.stop});
    for (const auto& [name, type] : table_->Columns()) AddColumn({listing.alias, name, type});
    if (listing.ids.is_all()) return {};
    TM_ASSIGN(read_ids_, PlanJobIds(listing.ids, context));
    return {};
  }

 private:
  Result<bool> Next(sql::Values& slots) override {
    if (next_ == 0) {
      if (read_ids_) {
        TM_ASSIGN(request_->ids, read_ids_());
      }
      TM_ASSIGN(rows_, table_->Rows(*request_));
    }
    if (next_ == rows_.size()) return false;
    std::ranges::move(rows_[next_++], slots.begin());
    return true;
  }

  const JobTable* table_ = nullptr;
  std::optional<JobTable::Request> request_;
  ReadJobIds read_ids_;
  std::vector<sql::Values> rows_;
  size_t next_ = 0;
};

template <typename Kind>
Result<std::unique_ptr<From>> Opened(std::unique_ptr<Kind> from, auto&... arguments) {
  TM_TRY(from->Open(arguments...));
  return from;
}

}  // namespace

Result<std::unique_ptr<From>> From::Bind(const sql::ast::Select& select, Context& context) {
  if (select.table) return Opened(std::make_unique<FromTable>(select, context));
  if (select.jobs) return Opened(std::make_unique<FromJobs>(context.stop), *select.jobs, context);
  sql::Binder binder(context.environment);
  if (select.series) {
    return Opened(std::make_unique<FromSeries>(context.stop), *select.series, binder);
  }
  return Opened(std::make_unique<FromValues>(context.stop), select.values, binder);
}

}  // namespace tidemark::store
