#include "pg/planner_path.h"

#include <fmt/format.h>

namespace tidemark::pg {

Result<PlannerPath> PlannerPath::Read(Connection& connection) {
  PlannerPath path;
  if (connection.is_tidemark()) return path;
  // The likeliest schemas come first. Each schema slows every query, so at most 100 are taken.
  TM_ASSIGN(const Rows schemas, connection.Query(R"(
      WITH inlined AS (
        SELECT DISTINCT pronamespace FROM pg_catalog.pg_depend
        JOIN pg_catalog.pg_proc p ON p.oid = refobjid
        JOIN pg_catalog.pg_language l ON l.oid = prolang
        WHERE refclassid = 'pg_catalog.pg_proc'::regclass AND refobjid >= 16384 AND lanname = 'sql'
          AND classid::regclass::text IN ('pg_class', 'pg_constraint', 'pg_statistic_ext', 'pg_attrdef'))
      SELECT string_agg(quote_ident(nspname), ', ') FROM (
        SELECT nspname FROM pg_catalog.pg_namespace n
        WHERE EXISTS (TABLE inlined) AND nspname !~ '^pg_'
        ORDER BY n.oid NOT IN (SELECT extnamespace FROM pg_catalog.pg_extension) AND nspname <> 'public',
                 n.oid NOT IN (TABLE inlined), n.oid
        LIMIT 100) ranked)"));
  if (schemas.IsNull(0, 0)) return path;
  path.prelude_ = fmt::format("SELECT pg_catalog.set_config('search_path', {}, true)",
                              QuoteText("pg_catalog, " + schemas.Text(0, 0)));
  return path;
}

}  // namespace tidemark::pg
