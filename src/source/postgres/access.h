#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "pg/connection.h"
#include "pg/pool.h"

namespace tidemark::pg {

// Tidemark drops only slots and publications whose names start like this.
inline constexpr std::string_view kOwnPrefix = "tidemark_";
inline constexpr std::string_view kTailPrefix = "tidemark_tail_";

struct CaptureNames {
  std::string slot;
  std::string publication;
};

// How a feed or a capture reaches its database, and which slot and publication it has there.
struct Access {
  std::string source;  // The connection string for libpq. May hold a password.
  // If not empty, each session is marked with this, so that the feed's next owner can end it.
  std::string mark;
  std::shared_ptr<Pool> pool;
  std::string slot;
  std::string publication;
  bool owns_slot = false;
  bool owns_publication = false;
  bool temporary = false;  // The slot ends with its connection, so the feed cannot resume.

  // Opens a session outside the pool.
  Result<Connection> Open(Connection::Mode mode, const std::stop_token& stop) const {
    TM_ASSIGN(Connection connection, Connection::Open(source, mode, stop));
    if (!mark.empty()) TM_TRY(connection.MarkSession(mark));
    return connection;
  }
};

// Checks the syntax of `source`, and opens an unmarked session outside any pool.
inline Result<Connection> ConnectToSource(const std::string& source, const std::stop_token& stop) {
  TM_TRY(CheckSourceSyntax(source));
  return Connection::Open(source, Connection::Mode::kSql, stop);
}

}  // namespace tidemark::pg
