#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "pg/connection.h"
#include "source/snapshot.h"

// What the server's other sessions are doing. None of these reads waits for a lock on a table.

namespace tidemark::pg {

// Runs `before`, which is empty or ends with a semicolon, and returns the snapshot that follows it.
Result<Snapshot> ReadSnapshot(Connection& connection, const std::string& before = "");

// An open transaction that has written to a relation.
struct Writer {
  Oid relation = 0;
  uint32_t xid = 0;
  int64_t pid = 0;       // Zero for a prepared transaction.
  bool is_idle = false;  // It is known to wait for its client, and so has not begun to commit.
};

Result<std::vector<Writer>> FindWriters(Connection& connection, const std::vector<Oid>& relations);

// The session of an open transaction, or zero.
Result<int64_t> FindSession(Connection& connection, uint32_t xid);

// The lock that is wanted on a table.
enum class LockNeed : uint8_t { kRead, kPublish };

// For each of `relations` that cannot be locked now, a session that is in the way: zero for a
// prepared transaction. Autovacuum does not count, since it gives way.
Result<std::map<Oid, int64_t>> FindBlockers(Connection& connection,
                                            const std::vector<Oid>& relations, LockNeed need);

}  // namespace tidemark::pg
