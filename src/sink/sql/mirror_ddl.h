#pragma once

#include <span>
#include <string>

#include "pg/connection.h"
#include "row/row.h"

// These functions give a target's tables the shapes of the source's. Each reads the target's
// catalog first, so a change that the target's owner has already made is left as it is.
namespace tidemark::mirror {

class SchemaFollower;

// Creates the table with its columns, and its schema if that is missing. `follower` may be null,
// here and below.
Status Create(pg::Connection& connection, SchemaFollower* follower, const TableVersion& table);
struct NewTable {
  const TableVersion* table = nullptr;
  bool has_key = true;  // Whether it gets its key now.
};
// Does what Create and AddKey do, for many tables in one round trip, inside an open transaction.
// If the target refuses any part, it creates no table, and returns false.
Result<bool> CreateAll(pg::Connection& connection, SchemaFollower* follower,
                       std::span<const NewTable> tables);
// The statement that gives such a table its key. Empty if it has none.
std::string KeyStatement(SchemaFollower* follower, const TableVersion& table);
Status AddKey(pg::Connection& connection, SchemaFollower* follower, const TableVersion& table);

Status Rename(pg::Connection& connection, const TablePath& from, const TablePath& to);

// Changes the target's table from the shape `from` to `to`, inside an open transaction. Columns
// that only the target has stay, and so does a type that the target's owner has chosen.
Status Alter(pg::Connection& connection, SchemaFollower* follower, const TableVersion& from,
             const TableVersion& to, bool keeps_columns = false);

Status Empty(pg::Connection& connection, const std::string& table);

// Runs a statement that changes a table's shape, and logs it.
Status Reshape(pg::Connection& connection, const std::string& statement);

}  // namespace tidemark::mirror
