#include "verify/database.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "pg/copy_text.h"
#include "pg/planner_path.h"
#include "source/postgres/admin/commands.h"
#include "sql/value/type.h"

namespace tidemark::verify {
namespace {

// `key` lists the key's columns with commas between them. A name may contain a comma too, so the
// longest name that matches is taken.
Result<TableVersion> DescribeInStore(pg::Connection& source, const TablePath& path,
                                     std::string_view key, const TopicNaming& topics) {
  const std::string name = pg::QuoteName(path.name);
  TM_ASSIGN(const pg::Rows none, source.Query(fmt::format("SELECT * FROM {} LIMIT 0", name)));
  TM_ASSIGN(const pg::Rows columns, source.Query("SHOW COLUMNS FROM " + name));
  TableVersion table{.topic = topics.Of(path), .path = path};
  for (int field = 0; field < PQnfields(none.get()); ++field) {
    auto type = sql::DataType::FromOid(PQftype(none.get(), field)).value_or(sql::DataType{});
    type.modifier = PQfmod(none.get(), field);
    table.columns.push_back(
        {PQfname(none.get(), field), type.oid(), type.modifier, type.ToRowType()});
  }
  while (!key.empty()) {
    std::string_view longest;
    for (int row = 0; row < columns.size(); ++row) {
      const std::string_view column = columns.View(row, 0);
      if (columns.Bool(row, 4) && key.starts_with(column) && column.size() > longest.size())
        longest = column;
    }
    const auto position = table.FindColumn(longest);
    if (!position) return Error{name + " has just been altered", "run it again"};
    table.key.push_back(*position);
    key.remove_prefix(std::min(longest.size() + 2, key.size()));
  }
  return table;
}

Result<std::vector<TableVersion>> ListInStore(pg::Connection& source, const JobSpec& spec) {
  const Targets& targets = spec.statement.targets;
  TM_ASSIGN(const pg::Rows listed, source.Query("SHOW TABLES"));
  std::vector<TableVersion> tables;
  for (int row = 0; row < listed.size(); ++row) {
    const TablePath path{"tidemark", "public", listed.Text(row, 0)};
    const auto names_it = [&](const Target& target) {
      return !target.name.is_pattern() && target.name.Matches(path);
    };
    if (!targets.MatchesPattern(path) && std::ranges::none_of(targets.items, names_it)) continue;
    TM_ASSIGN(tables.emplace_back(),
              DescribeInStore(source, path, listed.View(row, 1), spec.options.source.topics));
  }
  return tables;
}

// Without ONLY, PostgreSQL would add the rows of tables that inherit from it.
Result<std::string> FromClause(pg::Connection& connection, const TableVersion& table) {
  if (connection.is_tidemark()) return pg::QuoteName(table.path.name);
  const std::string name = pg::QuoteTable(table.path.schema, table.path.name);
  TM_ASSIGN(const pg::Rows kind, connection.Query("SELECT FROM pg_catalog.pg_class WHERE oid = "
                                                  "pg_catalog.to_regclass($1) AND relkind = 'p'",
                                                  {name}));
  return kind.size() == 0 ? "ONLY " + name : name;
}

}  // namespace

Result<std::vector<TableVersion>> ListTables(pg::Connection& source, const JobSpec& spec) {
  TM_ASSIGN(auto tables, source.is_tidemark()
                             ? ListInStore(source, spec)
                             : pg::DescribeTables(source, pg::Config::Of(spec.statement.targets,
                                                                         spec.options.source)));
  for (const Target& target : spec.statement.targets.items) {
    const auto is_named = [&](const TableVersion& table) {
      return target.name.Matches(table.path, table.path.schema);
    };
    if (target.name.is_pattern() || std::ranges::any_of(tables, is_named)) continue;
    return Error{fmt::format("SOURCE has no table {} with a key", target.name.ToString()),
                 "if it was dropped or renamed, give the statement with the tables of today"};
  }
  if (tables.empty()) return Error{"no table matches the targets", "give the feed's own statement"};
  return tables;
}

Result<Timestamp> TimeAt(std::span<pg::Connection> sources) {
  if (sources.front().is_tidemark()) {
    TM_ASSIGN(const pg::Rows now, sources.front().Query("SELECT cluster_logical_timestamp()"));
    return Timestamp::Parse(now.View(0, 0)).value_or(Timestamp::Now());
  }
  Timestamp latest;
  for (pg::Connection& source : sources) {
    TM_ASSIGN(const Timestamp now, source.ServerTime());
    latest = std::max(latest, now);
  }
  return latest;
}

Status ReadTable(pg::Connection& connection, const TableVersion& table, bool has_writer,
                 const OnCells& on_row) {
  std::vector<std::string> names;
  names.reserve(table.columns.size() + 1);
  for (const Column& column : table.columns) names.push_back(pg::QuoteName(column.name));
  if (has_writer)
    names.emplace_back(connection.is_tidemark() ? "crdb_internal_mvcc_timestamp" : "xmin");
  TM_ASSIGN(const std::string from, FromClause(connection, table));
  TM_ASSIGN(const pg::PlannerPath path, pg::PlannerPath::Read(connection));
  TM_TRY(connection.Execute(path.WithPrelude(fmt::format(
      "COPY (SELECT {} FROM {} WHERE {}) TO STDOUT", Join(names, ", "), from, path.condition()))));
  std::vector<Cell> cells(names.size());
  for (Bytes scratch;;) {
    char* data = nullptr;
    const int size = PQgetCopyData(connection.get(), &data, 1);
    const std::unique_ptr<char, decltype(&PQfreemem)> owner(data, PQfreemem);
    if (size < 0) break;
    if (size == 0) {
      TM_TRY(connection.Receive(std::chrono::milliseconds(100)));
    } else if (pg::SplitCopyLine({data, static_cast<size_t>(size)}, cells, scratch)) {
      TM_TRY(on_row(cells));
    } else {
      return Error{"cannot read a row of " + table.topic, "report this"};
    }
  }
  TM_TRY(connection.Finish());
  return {};
}

}  // namespace tidemark::verify
