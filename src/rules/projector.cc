#include "rules/projector.h"

#include <algorithm>

#include "row/matching_column.h"

namespace tidemark {
namespace {

bool MovesKey(const Row& row, std::span<const Cell> old) {
  return std::ranges::any_of(row.table->key,
                             [&](size_t position) { return row.cells[position] != old[position]; });
}

Error Stopping(const RulePlan& plan, const Error& misfit) {
  if (!plan.stops_feed) return misfit;
  return {misfit.ToString(),
          "the changes before that are delivered; give the job a query for the table as it is now, "
          "with ALTER CHANGEFEED id AS SELECT ..., and resume it; or end the feed with tidemark "
          "drop, and create it again"};
}

}  // namespace

Projector::Projector(const ProjectionOptions& options, Timestamp created,
                     const std::stop_token& stop)
    : options_(options),
      hasher_(options.hash_key),
      condition_(options.diff, created, stop),
      after_(options.diff, created, stop),
      before_(options.diff, created, stop) {}

Projector::Projection Projector::ByPlan(const Row& row) {
  const RulePlan& plan = *row.table->plan;
  if (plan.misfit) return {nullptr, Stopping(plan, *plan.misfit)};
  out_ = row;
  const bool is_delete = row.operation == Operation::kDelete;
  const auto meets = plan.is_view && is_delete ? std::optional(false) : Meets(plan.conditions, row);
  // If a condition cannot be decided, only the row's key is sent, so that the row is neither lost
  // nor disclosed.
  const bool is_known = meets && meets->has_value();
  if (is_known && (plan.is_view ? !EnterView(row, **meets) : !**meets)) return {};

  const bool shows_move = options_.shows_old_keys && out_.operation == Operation::kUpdate &&
                          out_.before_table == row.table && MovesKey(row, row.before);
  if (!is_known) KeepOnlyKey(shows_move);
  if (!ShowsOldRows(row) && !shows_move && !(plan.query && options_.diff)) ForgetBefore();
  const RulePlan* old_plan = out_.before_table == nullptr ? nullptr : out_.before_table->plan.get();
  // The other half of a key's update may be a row that the filter holds back.
  if (!plan.conditions.empty()) out_.other_key = {};
  if (plan.hashes_key && !out_.other_key.empty()) MaskOtherKey();
  Mask(out_.table, out_.cells, masked_after_);
  if (old_plan != nullptr) Mask(out_.before_table, out_.before, masked_before_);
  Status computed = plan.query ? RunQuery(*plan.query, old_plan, is_known) : Status();
  return {&out_, meets ? std::move(computed) : meets.error()};
}

Projector::Projection Projector::Notice(const Row& notice) {
  if (notice.table->plan == nullptr &&
      (notice.before_table == nullptr || notice.before_table->plan == nullptr))
    return {&notice};
  out_ = notice;
  out_.table = &OutputOf(*notice.table);
  if (notice.before_table != nullptr) out_.before_table = &OutputOf(*notice.before_table);
  return {&out_};
}

Result<std::optional<bool>> Projector::Meets(const RulePlan::Conditions& conditions,
                                             const Row& row) {
  Result<std::optional<bool>> all = std::optional(true);
  for (const QueryPlan& condition : conditions) {
    condition_.Begin(condition, row);
    Result<std::optional<bool>> meets = condition_.Matches();
    if (meets && *meets == false) return meets;
    if (all && (!meets || !*meets)) all = std::move(meets);
  }
  return all;
}

bool Projector::MetFormer(const RulePlan& plan, const Row& row) {
  return std::ranges::any_of(plan.former, [&](const RulePlan::Conditions& conditions) {
    return Meets(conditions, row).value_or(true) != false;
  });
}

bool Projector::EnterView(const Row& row, bool is_shown) {
  const RulePlan& plan = *row.table->plan;
  // Conditions on the key alone need no old row. With other conditions, a change lacks its old row
  // only if its own transaction has inserted the row.
  const bool has_old = row.before_table != nullptr ||
                       (!row.table->needs_old_rows && row.operation >= Operation::kUpdate);
  Row old{Operation::kInsert, row.timestamp, row.table,
          row.before_table == nullptr ? row.cells : AlignBefore(row, old_cells_)};
  // An old row that cannot be decided has been sent with only its key.
  const std::optional<bool> was_shown =
      has_old ? Meets(plan.conditions, old).value_or(std::nullopt) : false;
  const bool is_downstream =
      was_shown != false || row.is_in_sink || (has_old && MetFormer(plan, old));
  if (was_shown != true &&
      !(is_shown && is_downstream && options_.shows_old_keys && !row.table->key.empty()))
    ForgetBefore();
  if (is_shown) {
    // A row with unavailable values stays an update, since a sink's copy could not insert it.
    if (!is_downstream && row.operation == Operation::kUpdate && !HasUnavailable(row.cells))
      out_.operation = Operation::kInsert;
    return true;
  }
  if (!is_downstream && (row.operation == Operation::kDelete || !MetFormer(plan, row)))
    return false;
  MakeDelete(is_downstream ? old.cells : row.cells);
  return true;
}

void Projector::MakeDelete(std::span<const Cell> keyed) {
  key_cells_.assign(keyed.size(), Cell{});
  for (const size_t position : out_.table->key) key_cells_[position] = keyed[position];
  out_.operation = Operation::kDelete;
  out_.cells = key_cells_;
}

// A copy needs the old key of a row that has moved, in order to remove the row there.
void Projector::KeepOnlyKey(bool keeps_old_key) {
  const auto key_of = [&](std::span<const Cell> cells, std::vector<Cell>& kept) {
    kept.assign(cells.size(), Cell::Unavailable());
    for (const size_t position : out_.table->key) kept[position] = cells[position];
    return std::span<const Cell>(kept);
  };
  out_.cells = key_of(out_.cells, key_cells_);
  if (keeps_old_key) {
    out_.before = key_of(out_.before, old_key_cells_);
  } else {
    ForgetBefore();
  }
}

void Projector::ForgetBefore() {
  out_.before_table = nullptr;
  out_.before = {};
}

void Projector::Mask(const TableVersion*& table, std::span<const Cell>& cells,
                     Masked& masked) const {
  const RulePlan& plan = *table->plan;
  const size_t count = plan.masked.columns.size();
  if (masked.cells.size() < count)
    masked = {std::vector<Cell>(count), std::vector<Hasher::Digits>(count)};
  for (size_t place = plan.positions.size(); place < count; ++place) masked.cells[place] = {};
  for (size_t place = 0; place < plan.positions.size(); ++place) {
    const size_t position = plan.positions[place];
    Cell& cell = masked.cells[place] = cells[position];
    if (plan.exposures[position] == Exposure::kHashed && cell.state == Cell::State::kText)
      cell.text = hasher_.Hash(cell.text, masked.hashes[place]);
  }
  table = &plan.masked;
  cells = std::span(masked.cells).first(count);
}

void Projector::MaskOtherKey() {
  const TableVersion& table = *out_.table;
  masked_key_.cells.assign(out_.other_key.begin(), out_.other_key.end());
  masked_key_.hashes.resize(table.key.size());
  for (size_t part = 0; part < table.key.size(); ++part) {
    Cell& cell = masked_key_.cells[part];
    if (table.plan->exposures[table.key[part]] == Exposure::kHashed)
      cell.text = hasher_.Hash(cell.text, masked_key_.hashes[part]);
  }
  out_.other_key = masked_key_.cells;
}

// `before` gets the outputs for the old row, less any that fail on it.
Status Projector::RunQuery(const QueryPlan& query, const RulePlan* old_plan, bool is_known) {
  const Row masked = out_;
  after_.Begin(query, masked);
  Status computed;
  if (is_known) {
    computed = after_.Compute();
  } else {
    after_.KeepOnlyKey();
  }
  out_.table = &query.output;
  out_.cells = after_.cells();
  ForgetBefore();
  if (!ShowsOldRows(masked) || old_plan == nullptr || !old_plan->query) return computed;
  const Row old{masked.operation, masked.timestamp, masked.before_table, masked.before};
  before_.Begin(*old_plan->query, old);
  (void)before_.Compute();
  out_.before_table = &old_plan->query->output;
  out_.before = before_.cells();
  return computed;
}

}  // namespace tidemark
