#pragma once

#include "sink/iceberg/table.h"

// Keeps a table as quick to read and to commit to as a fresh one.
namespace tidemark::iceberg {

class TableCopy;

// Rewrites small files, and files with many deleted rows, as one snapshot that changes no row. It
// reads about one full file, and twice `written` more: the fullness of the files that the last
// commit has added. The copy's stage must be empty.
Status Compact(TableCopy& copy, double written);

// How long a snapshot stays after another has replaced it.
int64_t RetentionMillis(const Table& table);

// Expires the snapshots that are past their retention, and then calls RemoveGarbage.
Status Expire(Table& table);

// Removes this writer's files that no snapshot has, or ever will. `history` is from the last load.
Status RemoveGarbage(Table& table, const History& history);

}  // namespace tidemark::iceberg
