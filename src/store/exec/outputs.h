#pragma once

#include <span>
#include <vector>

#include "store/exec/plan.h"

namespace tidemark::store {

inline constexpr size_t kColumnsMax = 1600;

// The outputs of a SELECT, or of a RETURNING.
struct Outputs {
  // A star stands for the visible columns of the scope.
  static Result<Outputs> Bind(sql::Binder& binder, const std::vector<sql::ast::Named>& targets,
                              std::span<const sql::DataType> hints = {});

  Status Evaluate(const sql::Frame& frame, sql::Values& row) const;
  // Sends one row of RETURNING to `out`. Does nothing if the statement has no RETURNING.
  Status Emit(const sql::Frame& frame, const RowSink& out) const;
  std::optional<ResultColumns> ColumnsIfAny() const;

  ResultColumns columns;
  // One for each column. A SELECT appends the expressions that it sorts by.
  std::vector<sql::Expr> values;
};

size_t SizeOfRow(std::span<const sql::Value> row);

}  // namespace tidemark::store
