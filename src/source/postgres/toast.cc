#include "source/postgres/toast.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "source/postgres/catalog.h"

namespace tidemark::pg {
namespace {

// Results are taken one at a time, so this bounds only the statements.
constexpr size_t kStatementsPerRoundTrip = 256;

bool IsIncomplete(const Row& row) { return std::ranges::any_of(row.cells, &Cell::is_unavailable); }

}  // namespace

Status ToastFetcher::Complete(const RowBatch& rows, const std::vector<uint32_t>& xids,
                              BatchWriter& out) {
  TM_TRY(AwaitVisible(connection_, xids));
  lookups_.clear();  // Names may have changed.
  RowReader reader;
  std::vector<Cell> cells;
  size_t asked = 0;
  size_t written = 0;
  const auto write_through_next_incomplete = [&](const Rows& found) -> Status {
    while (const Row* next = reader.Next(rows, written)) {
      if (!IsIncomplete(*next)) {
        TM_TRY(out.Append(*next));
        continue;
      }
      Row row = *next;
      cells.assign(row.cells.begin(), row.cells.end());
      const Lookup& lookup = lookups_.at(row.table);
      for (int field = 0, position = 0; found.size() == 1 && position < std::ssize(cells);
           ++position) {
        if (!cells[position].is_unavailable() || !lookup.readable[position]) continue;
        // It was not null at the row's timestamp, and a later change will say that it is now.
        if (!found.IsNull(0, field)) cells[position] = Cell::Text(found.View(0, field));
        ++field;
      }
      row.cells = cells;
      return out.Append(row);
    }
    return {};
  };

  while (asked < rows.size_bytes()) {
    std::vector<Statement> statements;
    while (statements.size() < kStatementsPerRoundTrip) {
      const Row* row = reader.Next(rows, asked);
      if (row == nullptr) break;
      if (!IsIncomplete(*row)) continue;
      TM_ASSIGN(statements.emplace_back(), StatementFor(*row));
    }
    if (Status done = connection_.Pipeline(statements, write_through_next_incomplete); !done) {
      // Class 42 is what DDL between the look-up and the read gives. Rights are no passing matter.
      const std::string& sqlstate = connection_.sqlstate();
      if (sqlstate.starts_with("42") && sqlstate != "42501")
        done.error().retry = Retry::kWithBackoff;
      return done.error().In("cannot fetch an unchanged value");
    }
  }
  return write_through_next_incomplete(Rows());
}

Result<Statement> ToastFetcher::StatementFor(const Row& row) {
  TM_ASSIGN(const Lookup* lookup, LookupFor(*row.table));
  if (lookup->from_where.empty()) return Statement{"SELECT WHERE false"};
  std::vector<std::string> columns;
  for (size_t position = 0; position < row.cells.size(); ++position) {
    if (row.cells[position].is_unavailable() && lookup->readable[position]) {
      columns.push_back(QuoteName(row.table->columns[position].name));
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
  // A key is compared with its index's own operator, which may be an extension's.
  TM_ASSIGN(const Rows live, connection_.Query(R"(
      SELECT attname, atttypid, CASE relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || c.oid::regclass,
             coalesce((SELECT oprnamespace::regnamespace::text
                       FROM pg_index, unnest(indkey, indclass) part(number, class), pg_opclass o,
                            pg_amop, pg_operator op
                       WHERE indrelid = c.oid AND (indisprimary OR indisreplident) AND number = attnum
                         AND o.oid = class AND amopfamily = opcfamily AND op.oid = amopopr
                         AND oprname = '=' LIMIT 1), 'pg_catalog'),
             format_type(atttypid, -1)
      FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
      WHERE c.oid = $1 AND attnum > 0 AND NOT attisdropped)",
                                               {std::to_string(table.table_id)}));
  Lookup& lookup = lookups_[&table];
  lookup.readable.resize(table.columns.size());
  std::vector<std::string> conditions;
  for (int row = 0; row < live.size(); ++row) {
    const auto position = table.FindColumn(live.View(row, 0));
    if (!position || table.columns[*position].type_oid != live.Id(row, 1)) continue;
    lookup.readable[*position] = true;
    if (const auto part = std::ranges::find(table.key, *position); part != table.key.end()) {
      conditions.push_back(fmt::format("{} OPERATOR({}.=) ${}::{}", QuoteName(live.View(row, 0)),
                                       live.View(row, 3), part - table.key.begin() + 1,
                                       live.View(row, 4)));
    }
  }
  if (conditions.size() == table.key.size()) {
    lookup.from_where = fmt::format("FROM {} WHERE {}", live.View(0, 2), Join(conditions, " AND "));
  }
  return &lookup;
}

}  // namespace tidemark::pg
