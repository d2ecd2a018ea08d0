#include "source/postgres/scan/sample.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "pg/planner_path.h"
#include "source/postgres/catalog/published_part.h"
#include "source/postgres/scan/narrowing_sql.h"

namespace tidemark::pg {
namespace {

// These keep a sample light, whatever the table: it comes from the first blocks of the first
// partitions, and leaves out rows with a large value.
constexpr size_t kSampledLeavesMax = 50;
constexpr uint32_t kSampledBlocks = 2000;
constexpr size_t kSampledValueBytesMax = 32 * kKiB;

std::string SampleSql(const TableVersion& table, const WatchedLeaf& leaf, const std::string& filter,
                      size_t limit) {
  std::vector<std::string> columns;
  std::vector<std::string> conditions{fmt::format("ctid < '({},0)'", kSampledBlocks), filter,
                                      NarrowingSql(table)};
  for (const Column& column : table.columns) {
    columns.push_back(column.is_read ? QuoteName(column.name) : "NULL");
    if (!column.is_read) continue;
    conditions.push_back(fmt::format("coalesce(pg_catalog.pg_column_size({}), 0) < {}",
                                     columns.back(), kSampledValueBytesMax));
  }
  return fmt::format("SELECT {} FROM ONLY {} WHERE {} LIMIT {}", fmt::join(columns, ", "),
                     QuoteTable(leaf.schema, leaf.name), fmt::join(conditions, " AND "), limit);
}

Status ReadSample(Connection& connection, const Config& config, TableSet& tables, Oid root,
                  RowBatch& sample) {
  TM_TRY(connection.Execute("BEGIN READ ONLY; SET LOCAL statement_timeout = '1s'"));
  TM_ASSIGN(const TableVersion* const table, tables.Latest(root));
  TM_ASSIGN(const PlannerPath path, PlannerPath::Read(connection));
  TM_ASSIGN(const Timestamp now, connection.ServerTime());
  std::vector<Cell> cells(table->columns.size());
  Row row{.operation = Operation::kScan, .timestamp = now, .table = table, .cells = cells};
  const std::span<const WatchedLeaf> leaves = tables.Find(root)->leaves;
  size_t room = kSampledRowsMax;
  for (const WatchedLeaf& leaf : leaves.first(std::min(leaves.size(), kSampledLeavesMax))) {
    if (room == 0) break;
    TM_ASSIGN(const std::string filter, ReadRowFilter(connection, config, leaf.oid));
    TM_ASSIGN(const Rows found,
              connection.Query(path.WithPrelude(SampleSql(
                  *table, leaf, fmt::format("{} AND {}", filter, path.condition()), room))));
    row.place.partition = tables.PathOf(leaf.oid);
    for (int index = 0; index < found.size(); ++index, --room) {
      for (int column = 0; column < std::ssize(cells); ++column)
        cells[column] =
            found.IsNull(index, column) ? Cell{} : Cell::Text(found.View(index, column));
      sample.Append(row);
    }
  }
  return {};
}

}  // namespace

Result<RowBatch> SampleTable(Connection& connection, const Config& config, TableSet& tables,
                             Oid root) {
  RowBatch sample;
  const Status read = ReadSample(connection, config, tables, root, sample);
  const Status ended = connection.Execute("ROLLBACK");
  TM_TRY(read);
  TM_TRY(ended);
  return sample;
}

}  // namespace tidemark::pg
