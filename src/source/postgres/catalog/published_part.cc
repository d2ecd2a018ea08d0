#include "source/postgres/catalog/published_part.h"

#include <fmt/core.h>

namespace tidemark::pg {
namespace {

constexpr const char* kRowFilter = "pg_catalog.pg_get_expr(prqual, prrelid)";

// Selects `what` from the entry that decides for each of `relations`. That is its own; or, if the
// publication sends changes through the partition root, the highest above it. A table of a
// published schema is whole.
Result<Rows> SelectFromEntries(Connection& connection, const Access& access, std::string_view what,
                               const std::vector<Oid>& relations) {
  return connection.Query(fmt::format(R"(
      SELECT relation, {} FROM pg_catalog.unnest($2::pg_catalog.oid[]) relation, LATERAL (
        SELECT r.* FROM pg_catalog.pg_publication p
          JOIN pg_catalog.pg_publication_rel r ON prpubid = p.oid
          JOIN pg_catalog.pg_class c ON c.oid = prrelid
          LEFT JOIN pg_catalog.pg_partition_ancestors(relation) WITH ORDINALITY line(relid, height) ON relid = prrelid
        WHERE pubname = $1 AND (prrelid = relation OR pubviaroot AND height > 0)
          AND relnamespace NOT IN (SELECT pnnspid FROM pg_catalog.pg_publication_namespace WHERE pnpubid = p.oid)
        ORDER BY height DESC LIMIT 1) entry)",
                                      what),
                          {access.publication, OidArray(relations)});
}

bool MayBePartial(const Connection& connection, const Access& access) {
  return !access.owns_publication && !access.publication.empty() &&
         connection.server_version() >= 150000;
}

}  // namespace

Result<std::map<Oid, std::set<std::string>>> ReadColumnLists(Connection& connection,
                                                             const Access& access,
                                                             const std::vector<Oid>& relations) {
  std::map<Oid, std::set<std::string>> lists;
  if (!MayBePartial(connection, access)) return lists;
  TM_ASSIGN(const Rows rows,
            SelectFromEntries(connection, access,
                              "ARRAY(SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = "
                              "prrelid AND attnum = ANY (prattrs))",
                              relations));
  for (int row = 0; row < rows.size(); ++row) {
    for (const std::string& name : rows.List(row, 1)) lists[rows.Id(row, 0)].insert(name);
  }
  return lists;
}

Result<std::string> ReadRowFilter(Connection& connection, const Access& access, Oid relation) {
  if (!MayBePartial(connection, access)) return std::string("true");
  TM_ASSIGN(const Rows rows, SelectFromEntries(connection, access, kRowFilter, {relation}));
  return rows.size() == 0 || rows.IsNull(0, 1) ? "true" : "(" + rows.Text(0, 1) + ")";
}

Result<std::set<Oid>> FindFiltered(Connection& connection, const Access& access,
                                   const std::vector<Oid>& relations) {
  std::set<Oid> filtered;
  if (!MayBePartial(connection, access)) return filtered;
  TM_ASSIGN(const Rows rows,
            SelectFromEntries(connection, access, "prqual IS NOT NULL", relations));
  for (int row = 0; row < rows.size(); ++row) {
    if (rows.Bool(row, 1)) filtered.insert(rows.Id(row, 0));
  }
  return filtered;
}

Result<std::string> ReadRowFilters(Connection& connection, const Access& access,
                                   const std::vector<Oid>& leaves) {
  std::string condition = "true";
  if (!MayBePartial(connection, access)) return condition;
  TM_ASSIGN(const Rows rows, SelectFromEntries(connection, access, kRowFilter, leaves));
  for (int row = 0; row < rows.size(); ++row) {
    if (!rows.IsNull(row, 1))
      condition += fmt::format(" AND (tableoid <> {} OR ({}))", rows.Id(row, 0), rows.View(row, 1));
  }
  return condition;
}

}  // namespace tidemark::pg
