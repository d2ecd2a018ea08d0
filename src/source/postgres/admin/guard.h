#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "pg/connection.h"

// The guard is an event trigger. PostgreSQL refuses updates to a published table that has no
// replica identity, so the guard takes such a table out of Tidemark's publications, in the very
// transaction that takes the identity away.

namespace tidemark::pg {

// Installs the guard in the database of `source`, in place of any that is there.
Status InstallGuard(const std::string& source, const std::stop_token& stop);
// Returns whether there was a guard.
Result<bool> RemoveGuard(const std::string& source, const std::stop_token& stop);
// Returns the advice to install the guard, unless it is there and enabled.
Result<std::optional<Error>> SuggestGuard(Connection& connection);

}  // namespace tidemark::pg
