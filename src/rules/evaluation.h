#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "row/row.h"
#include "rules/query_plan.h"

namespace tidemark {

// Evaluates a query or a filter on one row at a time. Its errors quote no value, and its results
// last until the next Begin. For one thread.
class Evaluation {
 public:
  // With `diff`, event_op() tells an insert from an update. `created` is the feed's creation time.
  Evaluation(bool diff, Timestamp created, std::stop_token stop)
      : diff_(diff), created_(created), stop_(std::move(stop)) {}

  // `plan` is for the row's version. Both must outlive the results.
  void Begin(const QueryPlan& plan, const Row& row);
  // Whether the row meets the plan's condition. Nothing if that depends on an unavailable cell.
  Result<std::optional<bool>> Matches();
  // Makes every output but the key unavailable.
  void KeepOnlyKey();
  // Computes every output, and returns the first error. An output that fails is unavailable.
  Status Compute();
  std::span<const Cell> cells() const { return cells_; }

 private:
  std::string_view OperationName() const;
  // `text` must be empty. The returned cell may point into it.
  Cell CellOf(const QueryPlan::Input& input, std::string& text) const;
  // Returns whether the slot is available.
  Result<bool> Load(size_t slot);
  // Returns nothing if the formula reads an unavailable cell.
  Result<std::optional<sql::Value>> Evaluate(const QueryPlan::Formula& formula);

  const bool diff_;
  const Timestamp created_;
  const std::stop_token stop_;
  const QueryPlan* plan_ = nullptr;
  const Row* row_ = nullptr;
  std::span<const Cell> previous_;
  std::vector<Cell> aligned_;
  sql::Values values_;  // By slot.
  std::vector<bool> is_loaded_;
  std::string scratch_;
  std::vector<Cell> cells_;
  std::vector<std::string> texts_;  // The text of each output that was computed.
};

}  // namespace tidemark
