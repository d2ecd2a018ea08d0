#pragma once

#include "server/instance.h"
#include "web/json.h"

// The API's answers about the source.
namespace tidemark::web {

// Describes the captures of this process, and where each of `jobs` stands in the source's history.
Json SourceJson(server::Instance& instance, const std::vector<JobView>& jobs);
Json InventoryJson(Inventory inventory);

}  // namespace tidemark::web
