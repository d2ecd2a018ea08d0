#pragma once

#include <string>

#include "base/error.h"
#include "pg/connection.h"

namespace tidemark::pg {

// Lets a query be planned under a search_path that has the database's schemas. To plan a query,
// PostgreSQL inlines the SQL functions in the table's indexes and statistics, and looks up the
// names in their bodies in the search_path. The query's values are still printed under pg_catalog
// alone.
//
// Any user may own those schemas, so the query has to name its functions in full.
class PlannerPath {
 public:
  PlannerPath() = default;  // Changes nothing.
  static Result<PlannerPath> Read(Connection& connection);

  // The SQL that sets the path, to run before the query in the same transaction. Empty if the
  // database has no function that would be inlined.
  const std::string& prelude() const { return prelude_; }
  std::string WithPrelude(const std::string& sql) const {
    return prelude_.empty() ? sql : prelude_ + "; " + sql;
  }
  // A condition for the query's WHERE. It is always true, and sets the path back before the first
  // row.
  const char* condition() const {
    return prelude_.empty() ? "true"
                            : "(SELECT pg_catalog.set_config('search_path', 'pg_catalog', true)) "
                              "IS NOT NULL";
  }

 private:
  std::string prelude_;
};

}  // namespace tidemark::pg
