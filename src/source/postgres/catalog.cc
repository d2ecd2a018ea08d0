#include "source/postgres/catalog.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/wait.h"

namespace tidemark::pg {
namespace {

constexpr const char* kTreesQuery = R"(
  WITH RECURSIVE tree(root, member, attachment) AS (
      SELECT root, root, '' FROM unnest($1::oid[]) root
    UNION ALL
      SELECT root, inhrelid, attachment || '/' || pg_inherits.xmin::text
      FROM tree JOIN pg_inherits ON inhparent = member
      JOIN pg_class child ON child.oid = inhrelid AND child.relispartition)
  SELECT root, c.oid, nspname, relname, format('%I.%I', nspname, relname), relkind, relreplident,
         relfilenode, key.names, key.attnums, NOT i.indimmediate, relpersistence = 'p',
         reltoastrelid <> 0,
         relkind = 'r' AND relhassubclass AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
         pg_has_role(relowner, 'USAGE'),
         has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
         relrowsecurity AND row_security_active(c.oid), generated.stored, generated.virtual,
         relispartition, attachment
  FROM tree JOIN pg_class c ON c.oid = member JOIN pg_namespace n ON n.oid = relnamespace
  LEFT JOIN pg_index i ON indrelid = c.oid
       AND CASE relreplident WHEN 'i' THEN indisreplident AND indislive ELSE indisprimary END,
  LATERAL (SELECT array_agg(attname ORDER BY place) names, array_agg(attnum ORDER BY place) attnums
           FROM unnest(indkey) WITH ORDINALITY part(number, place)
           JOIN pg_attribute ON attrelid = c.oid AND attnum = number
           WHERE place <= indnkeyatts) key,
  LATERAL (SELECT array_agg(attname) FILTER (WHERE attgenerated = 's') AS stored,
                  array_agg(attname) FILTER (WHERE attgenerated = 'v') AS virtual
           FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) generated
  ORDER BY root, c.oid)";

constexpr const char* kUserTables = R"(
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't'
    AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY nspname, relname)";

RelationInfo ReadRelation(const Rows& rows, int row) {
  return {.oid = rows.Id(row, 1),
          .schema = rows.Text(row, 2),
          .name = rows.Text(row, 3),
          .sql_name = rows.Text(row, 4),
          .kind = rows.View(row, 5)[0],
          .identity = rows.View(row, 6)[0],
          .filenode = rows.Id(row, 7),
          .attachment = rows.Text(row, 20),
          .key = rows.List(row, 8),
          .key_attnums = rows.List(row, 9),
          .key_is_deferrable = rows.Bool(row, 10),
          .is_partition = rows.Bool(row, 19),
          .logged = rows.Bool(row, 11),
          .has_toast = rows.Bool(row, 12),
          .has_heirs = rows.Bool(row, 13),
          .owned = rows.Bool(row, 14),
          .readable = rows.Bool(row, 15),
          .row_security = rows.Bool(row, 16),
          .stored_columns = rows.List(row, 17),
          .virtual_columns = rows.List(row, 18)};
}

Result<std::string> SuggestTable(Connection& connection, const TableName& wanted) {
  TM_ASSIGN(const Rows rows,
            connection.Query(
                fmt::format("SELECT relname, format('%I.%I', nspname, relname) {}", kUserTables)));
  std::vector<std::string_view> names;
  names.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row) names.push_back(rows.View(row, 0));
  const auto meant = NearMiss(wanted.parts.back(), names);
  for (int row = 0; row < rows.size(); ++row) {
    if (meant == names[row]) return fmt::format("did you mean {}?", rows.View(row, 1));
  }
  return "check the database in SOURCE; a name with capitals needs double quotes";
}

}  // namespace

std::vector<Oid> OidsOf(const std::vector<RelationInfo>& relations) {
  std::vector<Oid> oids;
  oids.reserve(relations.size());
  for (const RelationInfo& relation : relations) oids.push_back(relation.oid);
  return oids;
}

Result<Oid> FindTable(Connection& connection, const TableName& name) {
  std::vector<std::string> quoted;
  for (const std::string& part : name.parts) quoted.push_back(QuoteName(part));
  TM_TRY(connection.Execute("BEGIN; SET LOCAL search_path TO DEFAULT"));
  const auto found =
      connection.Query("SELECT pg_catalog.to_regclass($1)::pg_catalog.oid", {Join(quoted, ".")});
  const bool other_database = connection.sqlstate() == "0A000";
  TM_TRY(connection.Execute("ROLLBACK"));
  if (other_database) {
    return Error{fmt::format("{} is not in the database that SOURCE names", name.ToString()),
                 "connect to that database: a feed reads only one"};
  }
  if (!found) return found.error().In(name.ToString());
  if (!found->IsNull(0, 0)) return found->Id(0, 0);
  TM_ASSIGN(std::string remedy, SuggestTable(connection, name));
  return Error{fmt::format("the table {} does not exist", name.ToString()), std::move(remedy)};
}

Result<std::vector<Oid>> ListTables(Connection& connection) {
  TM_ASSIGN(const Rows rows, connection.Query(fmt::format("SELECT c.oid {}", kUserTables)));
  std::vector<Oid> tables;
  tables.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row) tables.push_back(rows.Id(row, 0));
  return tables;
}

Result<std::map<Oid, TableTree>> ReadTrees(Connection& connection, const std::vector<Oid>& roots) {
  TM_ASSIGN(const Rows rows, connection.Query(kTreesQuery, {OidArray(roots)}));
  std::map<Oid, TableTree> trees;
  for (int row = 0; row < rows.size(); ++row) {
    const RelationInfo relation = ReadRelation(rows, row);
    TableTree& tree = trees[rows.Id(row, 0)];
    if (relation.oid == rows.Id(row, 0)) tree.root = relation;
    if (!relation.is_partitioned()) tree.leaves.push_back(relation);
  }
  return trees;
}

Result<std::map<Oid, std::vector<CatalogColumn>>> ReadColumns(Connection& connection,
                                                              const std::vector<Oid>& relations,
                                                              bool with_stored_generated) {
  TM_ASSIGN(const Rows rows,
            connection.Query(R"(
      SELECT attrelid, attname, atttypid, atttypmod, attnum FROM pg_attribute
      WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped
        AND (attgenerated = '' OR attgenerated = 's' AND $2) ORDER BY attrelid, attnum)",
                             {OidArray(relations), with_stored_generated ? "t" : "f"}));
  std::map<Oid, std::vector<CatalogColumn>> columns;
  for (int row = 0; row < rows.size(); ++row) {
    columns[rows.Id(row, 0)].push_back(
        {{rows.Text(row, 1), rows.Id(row, 2), static_cast<int32_t>(rows.Int(row, 3))},
         static_cast<int>(rows.Int(row, 4))});
  }
  return columns;
}

// A transaction keeps the lock on its own id until after it has become visible.
Status AwaitVisible(Connection& connection, const std::vector<uint32_t>& xids) {
  while (!xids.empty()) {
    TM_ASSIGN(const Rows open,
              connection.Query("SELECT FROM pg_locks WHERE transactionid = ANY ($1::xid[]) AND "
                               "mode = 'ExclusiveLock' AND granted",
                               {OidArray(xids)}));
    if (open.size() == 0) break;
    TM_TRY(Sleep(std::chrono::milliseconds(5), connection.stop()));
  }
  return {};
}

}  // namespace tidemark::pg
