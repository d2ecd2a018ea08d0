#pragma once

#include "cli/commands.h"
#include "pg/connection.h"
#include "spec/statement.h"

namespace tidemark::cli {

// Has a Tidemark server run `feed`, and prints it as a feed from PostgreSQL is printed.
ExitStatus TailServer(pg::Connection& server, CreateChangefeed feed, const std::stop_token& stop);

}  // namespace tidemark::cli
