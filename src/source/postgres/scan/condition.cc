#include "source/postgres/scan/condition.h"

#include <fmt/format.h>

#include <map>

#include "source/postgres/catalog/feed_rules.h"
#include "source/postgres/catalog/queries.h"
#include "source/table_status.h"

namespace tidemark::pg {

Result<sql::BoundCondition> WriteConditionFor(Connection& connection, const TableVersion& table,
                                              const std::string& condition) {
  if (condition.empty()) return sql::BoundCondition();
  TM_ASSIGN(const Rows columns, connection.Query(R"(
    SELECT attname, typnamespace::regnamespace FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = $1 AND attnum > 0 AND EXISTS (
      SELECT FROM pg_depend WHERE classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e'))",
                                                 {std::to_string(table.table_id)}));
  std::map<std::string, std::string> schemas;
  for (int row = 0; row < columns.size(); ++row)
    schemas[columns.Text(row, 0)] = columns.Text(row, 1);
  return sql::WriteCondition(condition, table, schemas);
}

Status CheckRescan(Connection& connection, const FeedTable& table, const FeedCatalog& catalog,
                   const std::string& condition) {
  TM_ASSIGN(auto trees, ReadTrees(connection, {table.id}));
  if (trees.empty()) return TableIsGone(table.name.ToString());
  if (trees[table.id].root.key.empty()) {
    return Error{
        fmt::format("{} has no key, so only all its rows can be sent again", table.name.ToString()),
        "leave out the condition"};
  }
  TM_ASSIGN(const auto definitions,
            ReadDefinitions(connection, {}, {table.id}, catalog.with_stored_generated));
  TableVersion version = OutlineOf(table.id, definitions);
  AttachPlan(*catalog.rules.Find(table.id), FilterMode::kEvents, version);
  TM_TRY(CheckRescanCondition(version, condition));
  TM_ASSIGN(const sql::BoundCondition bound, WriteConditionFor(connection, version, condition));

  // The table's row type has its columns, and no row is read.
  TM_TRY(connection.Execute("BEGIN READ ONLY; SET LOCAL lock_timeout = '3s'"));
  Status checked = connection.Execute(
      fmt::format("SELECT FROM (SELECT (NULL::{}).* OFFSET 0) live WHERE {} LIMIT 0",
                  trees[table.id].root.sql_name, bound.sql),
      bound.parameters);
  if (!checked && checked.error().is_permanent()) checked.error().remedy = "correct the condition";
  return checked;
}

}  // namespace tidemark::pg
