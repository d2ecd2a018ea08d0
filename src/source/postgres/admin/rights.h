#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "pg/connection.h"

namespace tidemark::pg {

// What every role has by default, and a hardened server may have taken from this one: the system's
// functions and catalogs that a feed uses, and enough connections. `role` is quoted.
Result<std::vector<Error>> FindMissingRights(Connection& connection, const std::string& role,
                                             bool streams);

}  // namespace tidemark::pg
