#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "sql/expr/binder.h"
#include "store/row_cursor.h"
#include "store/transaction.h"

namespace tidemark::store {

// The table's columns, and then the hidden one that holds the time of a row's last write.
std::vector<sql::ScopeColumn> ScopeOf(const Descriptor& table, const std::string& alias);

// Reads a table as a transaction sees it: the snapshot, overlaid with the transaction's own writes.
// The transaction and the descriptor must outlive the reader. For one thread.
class TableReader {
 public:
  // Returns whether to go on. A visit may change or delete the current row, and no other.
  using Visit = std::function<Result<bool>()>;

  TableReader(const Transaction& transaction, const Descriptor& table);

  // Visits, in key order, each row for which `condition` holds. By then `slots` has the columns
  // that `scope` marks as used.
  Status Scan(const sql::Expr& condition, const std::vector<sql::ScopeColumn>& scope,
              sql::Values& slots, const std::stop_token& stop, const Visit& visit);
  Result<bool> Find(std::string_view row);

  // These are about the current row.
  std::string_view row() const { return row_; }
  std::span<const Cell> cells() const { return cells_; }
  Status Load(const std::vector<sql::ScopeColumn>& scope, sql::Values& slots) const;

 private:
  void TakeStored();
  // Makes one of the transaction's own writes the current row. Returns false for a delete.
  bool TakeOwn(const Transaction::Writes::value_type& write);

  const Transaction& transaction_;
  const Descriptor& table_;
  RowCursor stored_;
  std::string own_row_;
  std::string own_cells_;
  std::string_view row_;
  std::vector<Cell> cells_;
  Timestamp written_;  // Zero if the transaction wrote the row itself.
};

}  // namespace tidemark::store
