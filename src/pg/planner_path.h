#pragma once

#include <string>

#include "base/error.h"
#include "pg/connection.h"

namespace tidemark::pg {

// To plan a query, PostgreSQL inlines the SQL functions in its table's indexes and statistics, and
// looks their bodies' names up in the search_path. So such a query is planned under a path that has
// the database's schemas. Its values are still printed under pg_catalog alone.
//
// Any user may own those schemas, so the query has to name its functions in full.
class PlannerPath {
 public:
  PlannerPath() = default;  // Changes nothing.
  static Result<PlannerPath> Read(Connection& connection);

  // What runs before the query, in its transaction. Empty if the database has no such function.
  const std::string& prelude() const { return prelude_; }
  std::string WithPrelude(const std::string& sql) const {
    return prelude_.empty() ? sql : prelude_ + "; " + sql;
  }
  // A condition for the query, which is true, and sets the path back before the first row.
  const char* condition() const {
    return prelude_.empty() ? "true"
                            : "(SELECT pg_catalog.set_config('search_path', 'pg_catalog', true)) "
                              "IS NOT NULL";
  }

 private:
  std::string prelude_;
};

}  // namespace tidemark::pg
