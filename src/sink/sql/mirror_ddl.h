#pragma once

#include <string>
#include <vector>

#include "pg/connection.h"
#include "row/row.h"

// The statements that give a target's tables the shapes of the source's. Each looks at the target
// first, so a change that its owner has already made is left as it is.
namespace tidemark::mirror {

// Creates the table with its columns and its key, and its schema if that is missing.
Status Create(pg::Connection& connection, const TableVersion& table);

// It needs an open transaction. Columns that only the target has stay, and so does a type
// that it has chosen for itself.
Status Alter(pg::Connection& connection, const TableVersion& from, const TableVersion& to,
             bool keeps_columns = false);

Status Empty(pg::Connection& connection, const std::string& table);

// Runs and logs such a statement.
Status Reshape(pg::Connection& connection, const std::string& statement);

}  // namespace tidemark::mirror
