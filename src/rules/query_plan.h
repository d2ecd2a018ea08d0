#pragma once

#include <optional>
#include <vector>

#include "row/table.h"
#include "spec/feed_query.h"
#include "sql/expr/expr.h"

namespace tidemark {

// A query compiled for one table version. A plan never changes, so threads can share it.
struct QueryPlan {
  // Where a slot's value comes from.
  struct Input {
    enum class Kind : uint8_t {
      kColumn,
      kPreviousColumn,
      kPreviousRow,  // The whole old row, as a composite's text.
      kOperation,
      kTime,
      kWritten,
      kUpdated,
      kCreated,
    };

    Kind kind = Kind::kColumn;
    size_t position = 0;  // The column's position, for kColumn and kPreviousColumn.
    sql::DataType type;
    bool is_loose = false;  // Its text may be in a form that the evaluator would not write.
  };

  struct Formula {
    sql::Expr expr;
    std::vector<size_t> slots;  // The slots that `expr` reads.
    bool is_input = false;  // The formula passes one slot's cell on as it is, whatever its type.
  };

  static Result<QueryPlan> Compile(const sql::FeedQuery& query, const TableVersion& table);

  // Whether an output or the condition depends on the table's column, in the row or the old row.
  bool Reads(size_t position) const;
  // Whether the output at `place` depends on the change, and not only on the row.
  bool ReadsChange(size_t place) const;

  // Has the query's outputs, and then, as hidden columns, the key's columns that are not among
  // them.
  TableVersion output;
  std::vector<Formula> formulas;  // One for each column of `output`.
  std::optional<Formula> condition;
  std::vector<Input> inputs;  // By slot.
};

}  // namespace tidemark
