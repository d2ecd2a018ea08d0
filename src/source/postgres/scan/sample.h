#pragma once

#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"

namespace tidemark::pg {

// Does Source::Sample. The rows point into `tables`.
Result<RowBatch> SampleTable(Connection& connection, const Config& config, TableSet& tables,
                             Oid root);

}  // namespace tidemark::pg
