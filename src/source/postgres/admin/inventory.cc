#include "source/postgres/admin/inventory.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "source/postgres/admin/inspection.h"
#include "source/postgres/catalog/table_rules.h"

namespace tidemark::pg {
namespace {

// pg_table_size waits for an exclusive lock, so a table that has one gets the planner's estimate.
constexpr const char* kSizesQuery = R"(SET LOCAL lock_timeout = '1s';
    WITH locked AS MATERIALIZED (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock')
    SELECT oid,
      CASE WHEN oid IN (TABLE locked) THEN relpages * current_setting('block_size')::int8
           ELSE pg_table_size(oid) END,
      greatest(reltuples::int8, pg_stat_get_live_tuples(oid))
    FROM pg_class WHERE oid = ANY ('{}'::oid[]))";

constexpr const char* kColumnsQuery = R"(
    SELECT attrelid, attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum)";

}  // namespace

Result<Inventory> TakeInventory(Connection& connection, const Config& config) {
  TM_ASSIGN(const Inspection inspection, InspectNewFeed(connection, config));
  Inventory inventory{inspection.findings.problems};
  if (inspection.lacks_rights) return inventory;
  TM_ASSIGN(const auto listed, ListTables(connection, {}, true));
  std::vector<Oid> roots;
  roots.reserve(listed.size());
  for (const ListedTable& table : listed) roots.push_back(table.oid);
  TM_ASSIGN(auto trees, ReadTrees(connection, roots));

  const TableRules rules(config, inspection.role, inspection.with_stored_generated);
  std::map<Oid, Inventory::Table> tables;
  std::map<Oid, Oid> roots_by_leaf;
  std::vector<Oid> leaves;
  for (const auto& [root, tree] : trees) {
    Findings findings;
    rules.Inspect(tree, true, findings);
    tables[root] = {.path = {inspection.database, tree.root.schema, tree.root.name},
                    .problems = std::move(findings.problems)};
    for (const RelationInfo& leaf : tree.leaves) {
      roots_by_leaf[leaf.oid] = root;
      leaves.push_back(leaf.oid);
    }
  }
  TM_ASSIGN(const Rows sizes, connection.Query(fmt::format(kSizesQuery, OidArray(leaves))));
  for (int row = 0; row < sizes.size(); ++row) {
    Inventory::Table& table = tables[roots_by_leaf[sizes.Id(row, 0)]];
    table.bytes += sizes.Int(row, 1);
    table.rows = table.rows.value_or(0) + sizes.Int(row, 2);
  }
  TM_ASSIGN(const Rows columns, connection.Query(kColumnsQuery, {OidArray(roots)}));
  for (int row = 0; row < columns.size(); ++row) {
    const auto table = tables.find(columns.Id(row, 0));
    if (table == tables.end()) continue;
    const std::string name = columns.Text(row, 1);
    const bool is_key = std::ranges::count(trees[table->first].root.key, name) != 0;
    table->second.columns.push_back({name, columns.Text(row, 2), is_key});
  }
  for (auto& [root, table] : tables) inventory.tables.push_back(std::move(table));
  return inventory;
}

}  // namespace tidemark::pg
