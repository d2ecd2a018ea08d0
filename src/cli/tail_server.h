#pragma once

#include "cli/commands.h"
#include "pg/connection.h"
#include "spec/statement.h"

namespace tidemark::cli {

// Runs `feed` on a Tidemark server, and prints its messages in the same form as those of a feed
// from PostgreSQL.
ExitStatus TailServer(pg::Connection& server, CreateChangefeed feed, const std::stop_token& stop);

}  // namespace tidemark::cli
