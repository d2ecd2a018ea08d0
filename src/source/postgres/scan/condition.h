#pragma once

#include <string>

#include "pg/connection.h"
#include "source/postgres/state.h"
#include "sql/condition_writer.h"

namespace tidemark::pg {

// Writes a rescan's condition for the table as this server has it.
Result<sql::BoundCondition> WriteConditionFor(Connection& connection, const TableVersion& table,
                                              const std::string& condition);

// Has the server check a condition against the table as it is now. It waits for no lock for long.
Status CheckRescan(Connection& connection, const FeedTable& table, const FeedCatalog& catalog,
                   const std::string& condition);

}  // namespace tidemark::pg
