#pragma once

#include <string>

#include "row/table.h"

namespace tidemark::pg {

// A condition in SQL that leaves out only rows which the table's filter would leave out too. No
// index serves it, so rows keep the order of their places.
std::string NarrowingSql(const TableVersion& table);
// A condition in SQL that holds only for rows which the table's filter lets through.
std::string SurelyShownSql(const TableVersion& table);

}  // namespace tidemark::pg
