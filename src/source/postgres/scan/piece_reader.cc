#include "source/postgres/scan/piece_reader.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <chrono>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/text.h"
#include "pg/copy_text.h"
#include "source/postgres/scan/narrowing_sql.h"

namespace tidemark::pg {

namespace {

// All the columns of `table`, as a SELECT lists them. With `skips_unread`, some are only a NULL.
std::string ColumnList(const TableVersion& table, bool skips_unread) {
  std::vector<std::string> names;
  names.reserve(table.columns.size());
  for (const Column& column : table.columns)
    names.push_back(column.is_read || !skips_unread ? QuoteName(column.name) : "NULL");
  return Join(names, ", ");
}

}  // namespace

// Names and files are looked up as they are now, whatever the snapshot. A table that has been
// rewritten since would scan as empty, and a name may have passed to another column.
Result<bool> LockLeaf(Connection& connection, const PlannerPath& path, const TableVersion& table,
                      const RelationInfo& leaf, const std::vector<Attribute>& columns) {
  const auto shape = connection.Query(path.WithPrelude(
      fmt::format("SELECT {} FROM ONLY {} LIMIT 0", ColumnList(table, false), leaf.sql_name)));
  if (connection.sqlstate() == "42P01" || connection.sqlstate() == "42703") return false;
  if (!shape) return shape.error();

  for (const Attribute& column : columns) {
    const auto field = static_cast<int>(table.FindColumn(column.name).value_or(0));
    if (PQftable(shape->get(), field) != leaf.oid ||
        std::cmp_not_equal(PQftablecol(shape->get(), field), column.id)) {
      return false;
    }
  }
  TM_ASSIGN(const Rows file,
            connection.Query("SELECT pg_catalog.pg_relation_filenode($1::pg_catalog.oid)",
                             {std::to_string(leaf.oid)}));
  return file.Id(0, 0) == leaf.filenode;
}

PieceReader::PieceReader(Connection& connection, const PlannerPath& path, std::string table,
                         Row row, std::function<Status()> lock, BatchWriter& out)
    : connection_(connection),
      path_(path),
      table_(std::move(table)),
      row_(row),
      lock_(std::move(lock)),
      out_(out) {}

// Rows come in ctid order, so the number of rows that arrived identifies the row that failed.
Result<uint64_t> PieceReader::Read(Piece piece, const std::string& filter) {
  for (std::string start = fmt::format(">= '({},0)'", piece.first);;) {
    const std::string condition = fmt::format("ctid {} AND ctid < '({},0)' AND {} AND {}", start,
                                              piece.past, filter, NarrowingSql(*row_.table));
    const uint64_t before = count_;
    const Status copied = Copy(condition);
    if (copied) return count_;
    TM_TRY(RecoverFromBadValue(copied.error()));
    TM_ASSIGN(const Rows failed,
              connection_.Query(fmt::format("{} ORDER BY ctid OFFSET {} LIMIT 1",
                                            Select("ctid", condition), count_ - before)));
    if (failed.size() == 0) return copied.error();
    TM_TRY(ReadByCells(failed.Text(0, 0)));
    start = fmt::format("> '{}'", failed.View(0, 0));
  }
}

std::string PieceReader::Select(const std::string& columns, const std::string& condition) const {
  return fmt::format("SELECT {} FROM ONLY {} WHERE {} AND {}", columns, table_, condition,
                     path_.condition());
}

// PQgetlineAsync, unlike PQgetCopyData, does not allocate.
Status PieceReader::Copy(const std::string& condition) {
  constexpr int kReadBytes = 64 * 1024;
  TM_TRY(connection_.Execute(path_.WithPrelude(
      fmt::format("COPY ({}) TO STDOUT", Select(ColumnList(*row_.table, true), condition)))));
  std::vector<Cell> cells(row_.table->columns.size());
  row_.cells = cells;
  for (Bytes line, scratch;;) {
    const int size = PQgetlineAsync(connection_.get(), line.Room(kReadBytes), kReadBytes);
    if (size < 0) break;
    if (size == 0) {
      TM_TRY(connection_.Receive(std::chrono::milliseconds(100)));
      continue;
    }
    line.Advance(size);
    if (line.view().back() != '\n') continue;
    if (!SplitCopyLine(line.view(), cells, scratch)) {
      return Error{
          fmt::format("the server sent a row of {} in another shape than its table's", table_), "",
          Retry::kWithBackoff};
    }
    TM_TRY(out_.Append(row_));
    line.Clear();
    ++count_;
  }
  TM_TRY(connection_.Finish());
  return {};
}

Status PieceReader::RecoverFromBadValue(const Error& error) {
  if (!connection_.cannot_send_value()) return error;
  TM_TRY(connection_.Execute("ROLLBACK TO unlocked"));
  return lock_();
}

Status PieceReader::ReadByCells(const std::string& place) {
  std::vector<Rows> values;
  std::vector<Cell> cells;
  for (const Column& column : row_.table->columns) {
    if (!column.is_read) {
      cells.emplace_back();
      continue;
    }
    auto value = connection_.Query(
        path_.WithPrelude(Select(QuoteName(column.name), fmt::format("ctid = '{}'", place))));
    if (!value) {
      TM_TRY(RecoverFromBadValue(value.error()));
      cells.push_back(Cell::Unavailable());
      continue;
    }
    const Rows& kept = values.emplace_back(*std::move(value));
    cells.push_back(kept.IsNull(0, 0) ? Cell{} : Cell::Text(kept.View(0, 0)));
  }
  row_.cells = cells;
  ++count_;
  return out_.Append(row_);
}

}  // namespace tidemark::pg
