#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "source/postgres/admin/inspection.h"

// What the commands do to a source apart from running a feed.
namespace tidemark::pg {

// Lists what stands in the way of a new feed. With no targets, it warns of each table that could
// not be watched. It also warns of Tidemark's slots that nobody reads.
Result<Findings> Check(const Config& config, const std::stop_token& stop);

// The tables that a feed with these targets would watch if it were created now. The role needs no
// replication rights.
Result<std::vector<TableVersion>> DescribeTables(Connection& connection, const Config& config);

struct Omissions {
  std::vector<Error> tables;
  std::vector<Error> columns;
};

// The tables and the columns that a feed with these targets would leave out.
Result<Omissions> FindOmissions(Connection& connection, const Config& config);

// Drops one of Tidemark's slots that no running process has, and the publication of the same name.
Status DropBySlotName(const std::string& source, const std::string& slot,
                      const std::stop_token& stop);

// Drops the publications that killed tails have left, and returns their names.
Result<std::vector<std::string>> DropOrphans(const std::string& source,
                                             const std::stop_token& stop);

}  // namespace tidemark::pg
