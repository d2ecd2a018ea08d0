#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "row/row.h"
#include "rules/evaluation.h"
#include "rules/hasher.h"
#include "rules/plan.h"

namespace tidemark {

// Turns a source's rows into what may leave of them, each by its table version's plan. Nothing that
// a plan holds back is in a result or in an error. For one thread.
class Projector {
 public:
  struct Projection {
    // Null if nothing leaves. It is valid until the next call, and while the given row is.
    const Row* row = nullptr;
    // After an error of the kind kUnfitRow, `row` has as much as could be computed.
    Status status;
  };

  // `created` is the feed's creation time.
  Projector(const ProjectionOptions& options, Timestamp created, const std::stop_token& stop);

  Projection Project(const Row& row) {
    if (IsNotice(row.operation)) return Notice(row);
    return row.table->plan == nullptr ? Projection{&row} : ByPlan(row);
  }

 private:
  // The cells of one masked row.
  struct Masked {
    std::vector<Cell> cells;
    std::vector<Hasher::Digits> hashes;
  };

  Projection ByPlan(const Row& row);
  Projection Notice(const Row& notice);
  Result<std::optional<bool>> Meets(const RulePlan::Conditions& conditions, const Row& row);
  bool MetFormer(const RulePlan& plan, const Row& row);
  // Turns `out_` into the change that `row` makes to the filtered table. Returns false if the row
  // changes nothing there.
  bool EnterView(const Row& row, bool is_shown);
  void MakeDelete(std::span<const Cell> keyed);
  void Mask(const TableVersion*& table, std::span<const Cell>& cells, Masked& masked) const;
  void MaskOtherKey();
  Status RunQuery(const QueryPlan& query, const RulePlan* old_plan, bool is_known);
  void KeepOnlyKey(bool keeps_old_key);
  void ForgetBefore();
  bool ShowsOldRows(const Row& row) const {
    return options_.shows_old_rows || row.table->key.empty();
  }

  const ProjectionOptions options_;
  const Hasher hasher_;
  Evaluation condition_;
  Evaluation after_;
  Evaluation before_;
  Row out_;
  std::vector<Cell> old_cells_;
  std::vector<Cell> key_cells_;
  std::vector<Cell> old_key_cells_;
  Masked masked_after_;
  Masked masked_before_;
  Masked masked_key_;
};

}  // namespace tidemark
