#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "pg/connection.h"
#include "pg/planner_path.h"
#include "row/row.h"
#include "row/table.h"
#include "source/batch_writer.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/scan/plan.h"

namespace tidemark::pg {

// Reads one piece of a table, in a transaction that has the savepoint `unlocked`. A value that the
// server cannot send is marked unavailable in its row, and keeps no other row back. For one thread.
class PieceReader {
 public:
  // `table` is the leaf's name in SQL. `row` is the pattern for each row, with all but the cells.
  // `lock` locks the table again after a rollback to the savepoint.
  PieceReader(Connection& connection, const PlannerPath& path, std::string table, Row row,
              std::function<Status()> lock, BatchWriter& out);

  // Returns the number of rows. It reads only the columns, and roughly the rows, that the table's
  // plan needs. `filter` is SQL that narrows them.
  Result<uint64_t> Read(Piece piece, const std::string& filter = "true");

  // The two halves of Read, for a caller that sends the statements of several pieces together. If
  // the connection is no longer busy afterwards, the statements after these have not run.
  std::string Sql(Piece piece, const std::string& filter) const;
  Result<uint64_t> ReadSent(Piece piece, const std::string& filter);
  // Takes the place of ReadSent, and throws the rows away.
  Status SkipSent();

 private:
  std::string Select(const std::string& columns, const std::string& condition) const;
  std::string Condition(const std::string& start, Piece piece, const std::string& filter) const;
  std::string CopySql(const std::string& condition) const;
  template <typename Take>
  Status ReceiveCopy(const Take& take);
  Status ReceiveRows();
  // Recovers from the last statement's error if a value has caused it. Returns any other error.
  Status RecoverFromBadValue(const Error& error);
  Status ReadByCells(const std::string& place);

  Connection& connection_;
  const PlannerPath& path_;
  const std::string table_;
  Row row_;
  const std::function<Status()> lock_;
  BatchWriter& out_;
  uint64_t count_ = 0;
};

// Locks `leaf` for reading, and returns whether it is still what the transaction's snapshot has.
// `columns` are the leaf's in that snapshot. After false, roll back to a savepoint.
Result<bool> LockLeaf(Connection& connection, const PlannerPath& path, const TableVersion& table,
                      const RelationInfo& leaf, const std::vector<Attribute>& columns);
// The two halves of LockLeaf, as with PieceReader::Sql.
std::string LockSql(const PlannerPath& path, const TableVersion& table, const RelationInfo& leaf);
Result<bool> ReadLock(Connection& connection, const PlannerPath& path, const TableVersion& table,
                      const RelationInfo& leaf, const std::vector<Attribute>& columns);

}  // namespace tidemark::pg
