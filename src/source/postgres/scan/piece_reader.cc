#include "source/postgres/scan/piece_reader.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <algorithm>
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

std::string StartOf(Piece piece) { return fmt::format(">= '({},0)'", piece.first); }

}  // namespace

// Names and files are looked up as they are now, whatever the snapshot. A table that has been
// rewritten since would scan as empty, and a name may have passed to another column. A negative
// LIMIT is an error, which keeps the server from sending another file's rows after it.
std::string LockSql(const PlannerPath& path, const TableVersion& table, const RelationInfo& leaf) {
  return path.WithPrelude(fmt::format(
      "SELECT {} FROM ONLY {} LIMIT 0; SELECT LIMIT CASE WHEN "
      "pg_catalog.pg_relation_filenode({}::pg_catalog.regclass) = {}::pg_catalog.oid THEN 0 ELSE "
      "-1 END",
      ColumnList(table, false), leaf.sql_name, QuoteText(leaf.sql_name), leaf.filenode));
}

Result<bool> ReadLock(Connection& connection, const PlannerPath& path, const TableVersion& table,
                      const RelationInfo& leaf, const std::vector<Attribute>& columns) {
  if (!path.prelude().empty()) TM_TRY(connection.Next());
  const Result<Rows> shape = connection.Next();
  const Result<Rows> file = shape ? connection.Next() : shape;
  if (!file) {
    const std::string& code = connection.sqlstate();
    if (code == "42P01" || code == "42703" || code == "2201W") return false;
    return file.error();
  }
  return std::ranges::all_of(columns, [&](const Attribute& column) {
    const auto field = static_cast<int>(table.FindColumn(column.name).value_or(0));
    return PQftable(shape->get(), field) == leaf.oid &&
           std::cmp_equal(PQftablecol(shape->get(), field), column.id);
  });
}

Result<bool> LockLeaf(Connection& connection, const PlannerPath& path, const TableVersion& table,
                      const RelationInfo& leaf, const std::vector<Attribute>& columns) {
  TM_TRY(connection.Send(LockSql(path, table, leaf)));
  TM_ASSIGN(const bool is_same, ReadLock(connection, path, table, leaf, columns));
  TM_TRY(connection.Finish());
  return is_same;
}

PieceReader::PieceReader(Connection& connection, const PlannerPath& path, std::string table,
                         Row row, std::function<Status()> lock, BatchWriter& out)
    : connection_(connection),
      path_(path),
      table_(std::move(table)),
      row_(row),
      lock_(std::move(lock)),
      out_(out) {}

Result<uint64_t> PieceReader::Read(Piece piece, const std::string& filter) {
  TM_TRY(connection_.Send(Sql(piece, filter)));
  TM_ASSIGN(const uint64_t rows, ReadSent(piece, filter));
  TM_TRY(connection_.Finish());
  return rows;
}

std::string PieceReader::Sql(Piece piece, const std::string& filter) const {
  return CopySql(Condition(StartOf(piece), piece, filter));
}

// Rows come in ctid order, so the number of rows that arrived identifies the row that failed.
Result<uint64_t> PieceReader::ReadSent(Piece piece, const std::string& filter) {
  std::string condition = Condition(StartOf(piece), piece, filter);
  uint64_t before = 0;
  for (Status copied = ReceiveRows(); !copied;) {
    TM_TRY(RecoverFromBadValue(copied.error()));
    TM_ASSIGN(const Rows failed,
              connection_.Query(fmt::format("{} ORDER BY ctid OFFSET {} LIMIT 1",
                                            Select("ctid", condition), count_ - before)));
    if (failed.size() == 0) return copied.error();
    TM_TRY(ReadByCells(failed.Text(0, 0)));
    condition = Condition(fmt::format("> '{}'", failed.View(0, 0)), piece, filter);
    before = count_;
    TM_TRY(connection_.Send(CopySql(condition)));
    copied = ReceiveRows();
    if (copied) TM_TRY(connection_.Finish());
  }
  return count_;
}

Status PieceReader::SkipSent() {
  const Status skipped = ReceiveCopy([](std::string_view /*line*/) { return Status(); });
  return skipped || skipped.error().is_permanent() ? Status() : skipped;
}

std::string PieceReader::Condition(const std::string& start, Piece piece,
                                   const std::string& filter) const {
  return fmt::format("ctid {} AND ctid < '({},0)' AND {} AND {}", start, piece.past, filter,
                     NarrowingSql(*row_.table));
}

std::string PieceReader::CopySql(const std::string& condition) const {
  return path_.WithPrelude(
      fmt::format("COPY ({}) TO STDOUT", Select(ColumnList(*row_.table, true), condition)));
}

std::string PieceReader::Select(const std::string& columns, const std::string& condition) const {
  return fmt::format("SELECT {} FROM ONLY {} WHERE {} AND {}", columns, table_, condition,
                     path_.condition());
}

// PQgetlineAsync, unlike PQgetCopyData, does not allocate.
template <typename Take>
Status PieceReader::ReceiveCopy(const Take& take) {
  constexpr int kReadBytes = 64 * 1024;
  if (!path_.prelude().empty()) TM_TRY(connection_.Next());
  TM_TRY(connection_.Next());
  for (Bytes line;;) {
    const int size = PQgetlineAsync(connection_.get(), line.Room(kReadBytes), kReadBytes);
    if (size < 0) break;
    if (size == 0) {
      TM_TRY(connection_.Receive(std::chrono::milliseconds(100)));
      continue;
    }
    line.Advance(size);
    if (line.view().back() != '\n') continue;
    TM_TRY(take(line.view()));
    line.Clear();
  }
  TM_TRY(connection_.Next());
  return {};
}

Status PieceReader::ReceiveRows() {
  std::vector<Cell> cells(row_.table->columns.size());
  row_.cells = cells;
  Bytes scratch;
  return ReceiveCopy([&](std::string_view line) -> Status {
    if (!SplitCopyLine(line, cells, scratch)) {
      return Error{
          fmt::format("the server sent a row of {} in another shape than its table's", table_), "",
          Retry::kWithBackoff};
    }
    ++count_;
    return out_.Append(row_);
  });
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
