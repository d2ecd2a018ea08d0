#pragma once

#include "sink/iceberg/state.h"
#include "sink/iceberg/table.h"

namespace tidemark::iceberg {

// A source table that is new to the feed.
struct Newcomer {
  const TableVersion& version;
  bool is_scanned = true;
  bool keeps_own_rows = false;  // The rows that this feed has written under this name stay.
};

// Loads the table, if it exists, and refuses it if it cannot take the newcomer. It changes nothing.
Result<std::optional<History>> Examine(Table& table, const Newcomer& newcomer);

// Creates the table if Examine has found none. Readers see no other change before the feed's first
// snapshot of the table.
Result<TableState> Admit(Table& table, const Newcomer& newcomer, std::optional<History> history);

// Gives a loaded table the format version that the URI asks for, and with shards its partitions.
Status Conform(Table& table, History history, Layout& layout);

}  // namespace tidemark::iceberg
