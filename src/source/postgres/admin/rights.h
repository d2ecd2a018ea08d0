#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "pg/connection.h"

namespace tidemark::pg {

// Finds what the role lacks of the rights that every role has by default, but that a hardened
// server may have revoked: the system functions and catalogs that a feed uses, and enough
// connections. `role` is quoted.
Result<std::vector<Error>> FindMissingRights(Connection& connection, const std::string& role,
                                             bool streams);

}  // namespace tidemark::pg
