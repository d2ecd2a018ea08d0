#pragma once

#include <roaring/roaring.hh>

#include "sink/iceberg/table.h"

// Position delete files, and the deletion vectors that take their place in format version 3.
namespace tidemark::iceberg {

// Positions of rows in one data file.
using Positions = Roaring;

// Adds the rows that `deletes` removes to the result of `positions_of` for their data file. That
// may be null, for a file that is of no interest.
using PositionsOf = std::function<Positions*(std::string_view data_file)>;
Status ReadDeletes(Table& table, const Entry& deletes, const PositionsOf& positions_of);

struct DeletedRows {
  const Entry* file;
  Positions positions;
};

// Returns an entry for each data file, which holds all of that file's deletes.
Result<std::vector<Entry>> WriteDeletes(Table& table, std::span<DeletedRows> deleted);

}  // namespace tidemark::iceberg
