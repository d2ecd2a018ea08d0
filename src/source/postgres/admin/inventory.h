#pragma once

#include "source/inventory.h"
#include "source/postgres/config.h"

namespace tidemark::pg {

// Lists the user's tables, and judges each as a feed with `config`, which has no targets, would.
Result<Inventory> TakeInventory(Connection& connection, const Config& config);

}  // namespace tidemark::pg
