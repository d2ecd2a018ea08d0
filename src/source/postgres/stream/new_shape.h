#pragma once

#include "row/table.h"
#include "spec/source_options.h"

// What it means that the stream shows a table as `next` after `last`.
namespace tidemark::pg {

bool LosesColumn(const TableVersion& last, const TableVersion& next);

// The rest need the columns' types.
bool RetypesColumn(const TableVersion& last, const TableVersion& next);

// Whether a columnar copy needs a new field for a column. It has no values in that field.
bool OutgrowsAnyField(const TableVersion& last, const TableVersion& next);

// Whether an exact copy may have to give up rows or values, which only a scan would bring back.
bool EmptiesCopy(const TableVersion& last, const TableVersion& next, const SourceNeeds& needs);

}  // namespace tidemark::pg
