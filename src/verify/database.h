#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <optional>
#include "job/spec.h"
#include "pg/connection.h"
#include "row/row.h"

// Reads a feed's tables, from PostgreSQL or from a Tidemark server, and changes nothing.
namespace tidemark::verify {

// Returns the tables that a feed with this statement would watch if it were created now, with the
// plans for its rules.
Result<std::vector<TableVersion>> ListTables(pg::Connection& source, const JobSpec& spec);

// `tables` are those of ListTables. The arguments must outlive the result.
Original OriginalOf(pg::Connection& source, const JobSpec& spec,
                    const std::vector<TableVersion>& tables);

// Returns a timestamp that is later than that of every transaction which has committed by now.
Result<Timestamp> TimeAt(std::span<pg::Connection> sources);

using OnCells = std::function<Status(std::span<const Cell> cells)>;

// Passes on the rows of the table that has `table`'s name, from one snapshot. With `has_writer`,
// one more cell identifies the write that made the row.
Status ReadTable(pg::Connection& connection, const TableVersion& table, bool has_writer,
                 const OnCells& on_row, const std::string& filter = "true");

// `computed` is the error of a row that the feed's query or filter fails on.
using OnOutput = std::function<Status(std::span<const Cell> cells, const Status& computed)>;

// As ReadTable, with what the feed's rules let out of the rows. A query's output that depends on
// the change, and not only on the row, is unavailable.
Status ReadOutput(pg::Connection& connection, const JobSpec& spec, const TableVersion& table,
                  bool has_writer, const OnOutput& on_row);
// Why the feed's output cannot be compared with the table, if it cannot.
std::optional<std::string> FindUncompared(const TableVersion& table);

}  // namespace tidemark::verify
