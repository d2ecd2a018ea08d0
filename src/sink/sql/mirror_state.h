#pragma once

#include <string>

#include "pg/connection.h"

// The mirror's own tables in its target.
namespace tidemark::mirror {

// Begins a transaction under a lock that makes feeds take turns at creating tables.
inline constexpr const char* kBeginCreating =
    "BEGIN; SELECT pg_advisory_xact_lock(hashtext('tidemark_mirror'))";

// A feed's row in tidemark_mirror has this owner once the feed has been cut over.
inline constexpr const char* kCutOverOwner = "cutover";

// Runs kBeginCreating, and creates tidemark_mirror if that is missing.
Status BeginWithCheckpointTable(pg::Connection& target);
// Adds what following the source's schema needs, which release 0.1.0 did not make. Returns false if
// the role may not. Call it inside a transaction.
Result<bool> AddSchemaState(pg::Connection& target);
// Removes the feed's rows, and the tables that then have none.
Status RemoveState(pg::Connection& target, const std::string& feed_id);

}  // namespace tidemark::mirror
