#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "job/spec.h"
#include "pg/connection.h"
#include "row/row.h"

// Reads a feed's tables, from PostgreSQL or from a Tidemark server, and changes nothing.
namespace tidemark::verify {

// Returns the tables that a feed with this statement would watch if it were created now.
Result<std::vector<TableVersion>> ListTables(pg::Connection& source, const JobSpec& spec);

// Returns a timestamp that is later than that of every transaction which has committed by now.
Result<Timestamp> TimeAt(std::span<pg::Connection> sources);

using OnCells = std::function<Status(std::span<const Cell> cells)>;

// Passes on the rows of the table that has `table`'s name, from one snapshot. With `has_writer`,
// one more cell identifies the write that made the row.
Status ReadTable(pg::Connection& connection, const TableVersion& table, bool has_writer,
                 const OnCells& on_row);

}  // namespace tidemark::verify
