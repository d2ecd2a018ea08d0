#include "source/postgres/scan/key_reader.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "row/literal.h"

namespace tidemark::pg {
namespace {

constexpr int kFirstColumnField = 2;  // After xmin and tableoid.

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

}  // namespace

Result<bool> KeyReader::Read(const TableVersion& table, std::span<const std::string> keys,
                             const Take& take) {
  TM_ASSIGN(const Lookup* lookup, LookupFor(table));
  if (lookup == nullptr) return false;
  std::string sql = "SELECT xmin, tableoid";
  for (const LiveColumn& column : lookup->columns) {
    if (!column.name.empty()) sql += ", " + column.name;
  }
  // Each key has a statement of its own, so that only its own partition is planned and locked.
  sql += fmt::format(" FROM {} live WHERE {} AND {}", lookup->relation,
                     MatchKey(table, *lookup, "$"), path_.condition());
  std::vector<Statement> statements;
  for (const std::string& key : keys) {
    const auto parts = SplitKey(key);
    statements.push_back({sql, {parts.begin(), parts.end()}});
  }
  bool is_current = true;
  const Status read = connection_.Pipeline(statements, path_.prelude(), [&](const Rows& found) {
    is_current = IsCurrent(table, *lookup, found);
    if (!is_current) return false;
    if (found.size() == 0) return take({});
    cells_.assign(lookup->columns.size(), Cell::Unavailable());
    int field = kFirstColumnField;
    for (size_t position = 0; position < cells_.size(); ++position) {
      if (!table.columns[position].is_read) cells_[position] = {};
      if (lookup->columns[position].name.empty()) continue;
      cells_[position] = found.IsNull(0, field) ? Cell{} : Cell::Text(found.View(0, field));
      ++field;
    }
    return take({cells_, found.Id(0, 0), found.Id(0, 1)});
  });
  if (read && is_current) return true;
  lookups_.erase(&table);
  path_due_ = {};
  if (read || IsUnknownName(connection_.sqlstate())) return false;
  return read.error();
}

Result<std::optional<std::vector<KeyReader::Unmatched>>> KeyReader::FindUnmatched(
    const TableVersion& table, const std::vector<std::string>& keys,
    sql::BoundCondition condition) {
  lookups_.erase(&table);
  TM_ASSIGN(const Lookup* lookup, LookupFor(table));
  if (lookup == nullptr) return std::nullopt;
  std::vector<std::vector<std::string_view>> parts(table.key.size());
  for (const std::string& key : keys) {
    for (auto column = parts.begin(); const std::string_view part : SplitKey(key))
      column++->push_back(part);
  }
  std::string values;
  std::string names;
  std::vector<std::string> arrays;
  for (size_t part = 0; part < parts.size(); ++part) {
    values += fmt::format(", given.part{}::{}", part + 1,
                          lookup->columns[table.key[part]].base_type_name);
    names += fmt::format("part{}, ", part + 1);
    condition.parameters.push_back(ArrayLiteral(parts[part]));
    arrays.push_back(
        fmt::format("pg_catalog.unnest(${}::pg_catalog.text[])", condition.parameters.size()));
  }
  if (!path_.prelude().empty()) TM_TRY(connection_.Execute(path_.prelude()));
  // OFFSET keeps the planner from reading the whole table for a join.
  TM_ASSIGN(
      const Rows rows,
      connection_.Query(
          fmt::format("SELECT given.place{} FROM ROWS FROM ({}) WITH ORDINALITY given({}place) "
                      "WHERE {} AND NOT EXISTS (SELECT FROM {} live WHERE {} AND {} OFFSET 0)",
                      values, Join(arrays, ", "), names, path_.condition(), lookup->relation,
                      MatchKey(table, *lookup, "given.part"), condition.sql),
          condition.parameters));
  std::vector<Unmatched> unmatched;
  for (int row = 0; row < rows.size(); ++row) {
    Unmatched& one = unmatched.emplace_back(Unmatched{static_cast<size_t>(rows.Int(row, 0) - 1)});
    for (int part = 1; part <= std::ssize(parts); ++part)
      one.key.append(rows.View(row, part)) += '\0';
  }
  return unmatched;
}

// The key's values are `prefix` with 1, 2 and so on after it.
std::string KeyReader::MatchKey(const TableVersion& table, const Lookup& lookup,
                                std::string_view prefix) {
  std::vector<std::string> conditions;
  for (const size_t position : table.key) {
    const LiveColumn& column = lookup.columns[position];
    conditions.push_back(fmt::format("live.{0}::{1} OPERATOR({2}.=) {3}{4}::{1}", column.name,
                                     column.base_type_name, column.operator_schema, prefix,
                                     conditions.size() + 1));
  }
  return Join(conditions, " AND ");
}

// A name may have passed to another table or column since the look-up.
bool KeyReader::IsCurrent(const TableVersion& table, const Lookup& lookup, const Rows& result) {
  int field = kFirstColumnField;
  for (const LiveColumn& column : lookup.columns) {
    if (column.name.empty()) continue;
    if (PQftable(result.get(), field) != table.table_id ||
        std::cmp_not_equal(PQftablecol(result.get(), field), column.id) ||
        PQftype(result.get(), field) != column.base_type) {
      return false;
    }
    ++field;
  }
  return true;
}

Result<const KeyReader::Lookup*> KeyReader::LookupFor(const TableVersion& table) {
  if (MonotonicNow() >= path_due_) {
    TM_ASSIGN(path_, PlannerPath::Read(connection_));
    path_due_ = MonotonicNow() + std::chrono::minutes(1);
    lookups_.clear();
  }
  if (const auto found = lookups_.find(&table); found != lookups_.end()) return &found->second;
  // A key is compared with its index's own operator, which may be an extension's, and as its base
  // type, since a domain over an enum has no operators.
  TM_ASSIGN(const Rows live, connection_.Query(R"(
    SELECT attname, atttypid, CASE relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || c.oid::regclass,
      coalesce((SELECT oprnamespace::regnamespace::text
        FROM pg_index, unnest(indkey, indclass) part(number, class), pg_opclass o, pg_amop, pg_operator op
        WHERE indrelid = c.oid AND (indisprimary OR indisreplident) AND number = attnum
          AND o.oid = class AND amopfamily = opcfamily AND op.oid = amopopr AND oprname = '='
        LIMIT 1), 'pg_catalog'),
      format_type(innermost.type, -1), attnum, innermost.type
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid,
      LATERAL (WITH RECURSIVE line(type, base) AS (
          SELECT oid, typbasetype FROM pg_type WHERE oid = atttypid
          UNION ALL SELECT oid, typbasetype FROM line JOIN pg_type ON oid = base)
        SELECT type FROM line WHERE base = 0) innermost
    WHERE c.oid = $1 AND attnum > 0 AND NOT attisdropped)",
                                               {std::to_string(table.table_id)}));
  Lookup lookup{.columns = std::vector<LiveColumn>(table.columns.size())};
  for (int row = 0; row < live.size(); ++row) {
    const auto column = std::ranges::find_if(table.columns, [&](const Column& known) {
      return known.id == 0 ? known.name == live.View(row, 0) : known.id == live.Id(row, 5);
    });
    if (column == table.columns.end() || !column->is_read ||
        !ReadsAlike(column->type_oid, live.Id(row, 1)))
      continue;
    lookup.relation = live.View(row, 2);
    lookup.columns[column - table.columns.begin()] = {
        QuoteName(live.View(row, 0)), live.Id(row, 5), live.Id(row, 6),
        std::string(live.View(row, 4)), std::string(live.View(row, 3))};
  }
  const auto is_gone = [&](size_t position) { return lookup.columns[position].name.empty(); };
  if (std::ranges::any_of(table.key, is_gone)) return nullptr;
  return &(lookups_[&table] = std::move(lookup));
}

}  // namespace tidemark::pg
