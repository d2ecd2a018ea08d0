#include "source/postgres/stream/toast.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <string_view>

#include "base/text.h"
#include "source/postgres/catalog/queries.h"

namespace tidemark::pg {
namespace {

constexpr size_t kStatementsMax = 256;
constexpr size_t kResultBytesMax = 8 * kMiB;

// A change between text and varchar rewrites nothing, so no backfill would bring the value.
bool ReadsAlike(Oid was, Oid is) {
  const auto is_text = [](Oid type) { return type == 25 || type == 1043; };
  return was == is || (is_text(was) && is_text(is));
}

// Whether the error is about an unknown table or column, or an unknown type or function in a new
// index.
bool IsUnknownName(std::string_view sqlstate) {
  return sqlstate == "42P01" || sqlstate == "42703" || sqlstate == "42704" || sqlstate == "42883";
}

void Fill(const std::vector<std::string>& names, const Rows& found, std::span<Cell> cells) {
  int field = 0;
  for (size_t position = 0; found.size() == 1 && position < cells.size(); ++position) {
    if (!cells[position].is_unavailable() || names[position].empty()) continue;
    // A null leaves the cell unavailable: the value was not null at the row's timestamp, and a
    // later change will report the null.
    if (!found.IsNull(0, field)) cells[position] = Cell::Text(found.View(0, field));
    ++field;
  }
}

}  // namespace

Status ToastFetcher::Complete(const RowBatch& rows, const std::vector<uint32_t>& xids,
                              BatchWriter& out) {
  TM_TRY(AwaitVisible(connection_, xids));
  lookups_.clear();  // Names may have changed.
  if (MonotonicNow() >= path_due_) {
    TM_ASSIGN(path_, PlannerPath::Read(connection_));
    path_due_ = MonotonicNow() + std::chrono::seconds(1);
  }
  RowReader reader;
  std::vector<Cell> cells;
  std::vector<Rows> found;
  size_t used = 0;
  for (size_t offset = 0, start = 0; const Row *next = reader.Next(rows, offset); start = offset) {
    Row row = *next;
    if (HasUnavailable(row.cells)) {
      if (used == found.size()) {
        TM_ASSIGN(found, Fetch(rows, start));
        used = 0;
      }
      cells.assign(row.cells.begin(), row.cells.end());
      Fill(lookups_.at(row.table).names, found[used++], cells);
      row.cells = cells;
    }
    TM_TRY(out.Append(row));
  }
  return {};
}

// All results are read before any row goes on, so that a stalled sink never prolongs a lock.
Result<std::vector<Rows>> ToastFetcher::Fetch(const RowBatch& rows, size_t offset) {
  RowReader reader;
  std::vector<Statement> statements;
  while (const Row* row = statements.size() < statements_ ? reader.Next(rows, offset) : nullptr) {
    if (!HasUnavailable(row->cells)) continue;
    TM_ASSIGN(statements.emplace_back(), StatementFor(*row));
  }
  auto found = connection_.Pipeline(statements, kResultBytesMax, path_.prelude());
  if (found) {
    statements_ = found->size() < statements.size() ? found->size()
                                                    : std::min(statements_ * 2, kStatementsMax);
    return found;
  }
  Error error = found.error().In("cannot fetch an unchanged value");
  if (IsUnknownName(connection_.sqlstate())) {
    error.retry = Retry::kWithBackoff;  // DDL came between the look-up and the read.
  } else if (error.retry == Retry::kAfterRemedy) {
    error.remedy = "mend that, or resume with unchanged_values='omit'";
  }
  return error;
}

Result<Statement> ToastFetcher::StatementFor(const Row& row) {
  TM_ASSIGN(const Lookup* lookup, LookupFor(*row.table));
  if (lookup->from_where.empty()) return Statement{"SELECT WHERE false"};
  std::vector<std::string> columns;
  for (size_t position = 0; position < row.cells.size(); ++position) {
    if (row.cells[position].is_unavailable() && !lookup->names[position].empty()) {
      columns.push_back(lookup->names[position]);
    }
  }
  Statement statement{fmt::format("SELECT {} {}", Join(columns, ", "), lookup->from_where)};
  for (const size_t position : row.table->key) {
    statement.parameters.emplace_back(row.cells[position].text);
  }
  return statement;
}

Result<const ToastFetcher::Lookup*> ToastFetcher::LookupFor(const TableVersion& table) {
  if (const auto found = lookups_.find(&table); found != lookups_.end()) return &found->second;
  // A key is compared with its index's own operator, which may be an extension's, and as its base
  // type, since a domain over an enum has no operators.
  TM_ASSIGN(const Rows live, connection_.Query(R"(
      SELECT attname, atttypid, CASE relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || c.oid::regclass,
             coalesce((SELECT oprnamespace::regnamespace::text
                       FROM pg_index, unnest(indkey, indclass) part(number, class), pg_opclass o,
                            pg_amop, pg_operator op
                       WHERE indrelid = c.oid AND (indisprimary OR indisreplident) AND number = attnum
                         AND o.oid = class AND amopfamily = opcfamily AND op.oid = amopopr
                         AND oprname = '=' LIMIT 1), 'pg_catalog'),
             (WITH RECURSIVE line(type, base) AS (
                  SELECT oid, typbasetype FROM pg_type WHERE oid = atttypid
                  UNION ALL SELECT oid, typbasetype FROM line JOIN pg_type ON oid = base)
              SELECT format_type(type, -1) FROM line WHERE base = 0), attnum
      FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
      WHERE c.oid = $1 AND attnum > 0 AND NOT attisdropped)",
                                               {std::to_string(table.table_id)}));
  Lookup& lookup = lookups_[&table];
  lookup.names.resize(table.columns.size());
  std::vector<std::string> conditions;
  for (int row = 0; row < live.size(); ++row) {
    const auto column = std::ranges::find_if(table.columns, [&](const Column& known) {
      return known.id == 0 ? known.name == live.View(row, 0) : known.id == live.Id(row, 5);
    });
    if (column == table.columns.end() || !ReadsAlike(column->type_oid, live.Id(row, 1))) continue;
    const size_t position = column - table.columns.begin();
    lookup.names[position] = QuoteName(live.View(row, 0));
    if (const auto part = std::ranges::find(table.key, position); part != table.key.end()) {
      conditions.push_back(fmt::format("{0}::{3} OPERATOR({1}.=) ${2}::{3}",
                                       QuoteName(live.View(row, 0)), live.View(row, 3),
                                       part - table.key.begin() + 1, live.View(row, 4)));
    }
  }
  if (conditions.size() == table.key.size()) {
    lookup.from_where = fmt::format("FROM {} WHERE {} AND {}", live.View(0, 2),
                                    Join(conditions, " AND "), path_.condition());
  }
  return &lookup;
}

}  // namespace tidemark::pg
