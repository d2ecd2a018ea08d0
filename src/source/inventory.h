#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "row/table.h"

namespace tidemark {

// What a database offers to someone who is choosing the tables for a feed.
struct Inventory {
  struct Column {
    std::string name;
    std::string type;
    bool is_key = false;
  };
  struct Table {
    TablePath path;
    uint64_t bytes = 0;            // With its partitions, and without its indexes. An estimate.
    std::optional<uint64_t> rows;  // An estimate, if the database has one.
    std::vector<Column> columns;
    std::vector<Error> problems;  // What stands in the way of a feed with default options.
  };

  std::vector<Error> problems;  // What stands in the way of any feed.
  std::vector<Table> tables;
};

}  // namespace tidemark
