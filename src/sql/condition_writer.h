#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "row/table.h"

namespace tidemark::sql {

// A condition as SQL for PostgreSQL. No character of the user's text is in `sql`, except for
// operators and the names of the table's own columns.
struct BoundCondition {
  std::string sql = "true";
  std::vector<std::string> parameters;  // The values of $1, $2 and so on.
};

// Parses a condition on `table`, and writes it anew, with each function and operator named in full
// so that no search_path matters. An empty `text` is always true. `operator_schemas` has, for each
// column whose type is an extension's, the quoted schema of that type's operators.
Result<BoundCondition> WriteCondition(
    const std::string& text, const TableVersion& table,
    const std::map<std::string, std::string>& operator_schemas = {});

}  // namespace tidemark::sql
