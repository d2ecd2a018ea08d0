#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "source/batch_writer.h"
#include "source/poller/watchlist.h"
#include "sql/expr/binder.h"
#include "store/engine.h"
#include "store/row_cursor.h"

namespace tidemark::poller {

// A rescan's condition, bound to one version of a table. For one thread. The descriptor must
// outlive it.
class RowCondition {
 public:
  static Result<RowCondition> Bind(const std::string& text, const store::Descriptor& table);
  static Result<RowCondition> Bind(const std::optional<sql::ast::Expr>& parsed,
                                   const store::Descriptor& table);

  // Sorted spans that hold every row that can match.
  const std::vector<Span>& spans() const { return spans_; }
  // `stored` are the cells of a whole row.
  Result<bool> Holds(std::string_view stored, const std::stop_token& stop);

 private:
  RowCondition(const store::Descriptor& table, sql::Expr condition,
               std::vector<sql::ScopeColumn> scope);

  const store::Descriptor* table_;
  sql::Expr condition_;
  std::vector<sql::ScopeColumn> scope_;
  std::vector<Span> spans_;
  std::vector<Cell> cells_;
  sql::Values slots_;
};

// The rows that a piece is taken from.
struct PieceScope {
  const Lease& lease;
  Timestamp at;
  bool skips_changed = false;  // The rows that were written at `at` have gone out as changes.
  RowCondition* condition = nullptr;
};

// What is left of a piece's room.
struct PieceBudget {
  size_t bytes = 0;        // The bytes of rows that may still be read.
  size_t rows = SIZE_MAX;  // The rows that may still be sent.
};

// Writes the rows from the key `from` on, as they are at `scope.at`, until `budget` is spent.
// Returns the first key that it has not read, or nothing at the table's end.
Result<std::optional<std::string>> WritePiece(store::Engine& engine, Watchlist& list,
                                              const PieceScope& scope, const std::string& from,
                                              PieceBudget& budget, BatchWriter& out,
                                              const std::stop_token& stop);

// Moves to the next row that is below `end` and in one of the sorted `spans`, if there is one.
Result<bool> NextIn(const std::vector<Span>& spans, std::string_view end, Timestamp at,
                    store::RowCursor& cursor);

// Takes keys, as JoinKey makes them, that meet the condition in a sink's copy. Writes a delete for
// each that the table lacks, and the row for each that does not meet the condition here, or that
// the feed's filter has to judge.
Status WriteCorrections(store::Engine& engine, Watchlist& list, const PieceScope& scope,
                        const std::vector<std::string>& keys, BatchWriter& out,
                        const std::stop_token& stop);

}  // namespace tidemark::poller
