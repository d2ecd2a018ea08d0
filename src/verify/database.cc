#include "verify/database.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <algorithm>

#include "base/text.h"
#include "job/outflow.h"
#include "pg/copy_text.h"
#include "pg/planner_path.h"
#include "rules/projector.h"
#include "rules/rulebook.h"
#include "source/postgres/admin/commands.h"
#include "source/postgres/catalog/published_part.h"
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
    table.columns.push_back({PQfname(none.get(), field), type.oid(), type.modifier,
                             type.ToRowType(), static_cast<uint32_t>(field + 1)});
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
    const bool is_named = std::ranges::any_of(targets.items, names_it);
    if (!is_named && !targets.MatchesPattern(path)) continue;
    TM_ASSIGN(TableVersion table,
              DescribeInStore(source, path, listed.View(row, 1), spec.options.source.topics));
    table = Rulebook().Preview({targets, spec.options.source.rules}, {std::move(table), is_named});
    if (is_named || !FindMisfit(table)) tables.push_back(std::move(table));
  }
  return tables;
}

// Without ONLY, PostgreSQL would add the rows of the tables that inherit from `table`.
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
  if (const Status fit = CheckRulesFit(spec.options.source.rules, tables); !fit)
    return Error{fit.error().cause,
                 "give the statement with the names that its columns have today"};
  return tables;
}

Original OriginalOf(pg::Connection& source, const JobSpec& spec,
                    const std::vector<TableVersion>& tables) {
  const Targets& targets = spec.statement.targets;
  return {source, tables, std::bind_front(&Targets::MatchesPattern, targets),
          StatedRules{targets, spec.options.source.rules}.any(),
          spec.options.sink.on_drop == OnRemoval::kEmit};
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
                 const OnCells& on_row, const std::string& filter) {
  std::vector<std::string> names;
  names.reserve(table.columns.size() + 1);
  for (const Column& column : table.columns)
    names.push_back(column.is_read ? pg::QuoteName(column.name) : "NULL");
  if (has_writer)
    names.emplace_back(connection.is_tidemark() ? "crdb_internal_mvcc_timestamp" : "xmin");
  TM_ASSIGN(const std::string from, FromClause(connection, table));
  TM_ASSIGN(const pg::PlannerPath path, pg::PlannerPath::Read(connection));
  TM_TRY(connection.Execute(path.WithPrelude(
      fmt::format("COPY (SELECT {} FROM {} WHERE {}{}) TO STDOUT", Join(names, ", "), from,
                  path.condition(), filter == "true" ? "" : " AND " + filter))));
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

std::optional<std::string> FindUncompared(const TableVersion& table) {
  const RulePlan* plan = table.plan.get();
  if (plan == nullptr || plan->conditions.empty() || plan->is_view) return std::nullopt;
  return table.topic + " is not compared, since a filter of its events gives no state of the table";
}

Status ReadOutput(pg::Connection& connection, const JobSpec& spec, const TableVersion& table,
                  bool has_writer, const OnOutput& on_row) {
  Projector projector(spec.options.feed.projection, {}, connection.stop());
  const std::optional<QueryPlan> none;
  const std::optional<QueryPlan>& query = table.plan == nullptr ? none : table.plan->query;
  TM_ASSIGN(const std::string published,
            pg::ReadRowFilter(connection, pg::Config::Of({}, spec.options.source), table.table_id));
  std::vector<Cell> cells;
  const auto project = [&](std::span<const Cell> read) -> Status {
    const Row row{Operation::kScan, {1}, &table, read.first(table.columns.size())};
    const auto [leaving, status] = projector.Project(row);
    if (leaving == nullptr) return status;
    cells.assign(leaving->cells.begin(), leaving->cells.end());
    for (size_t place = 0; query && place < cells.size(); ++place) {
      if (query->ReadsChange(place)) cells[place] = Cell::Unavailable();
    }
    if (has_writer) cells.push_back(read.back());
    return on_row(cells, status);
  };
  return ReadTable(connection, table, has_writer, project, published);
}

}  // namespace tidemark::verify
