#pragma once

#include <map>
#include <optional>
#include <string>

#include "pg/connection.h"
#include "source/postgres/lsn.h"
#include "source/source.h"

namespace tidemark::pg {

struct SlotInfo {
  bool is_pgoutput_here = false;  // Logical, with pgoutput, and in the connected database.
  bool lost = false;              // The server has removed log that the slot needs.
  int64_t active_pid = 0;
  Lsn confirmed;
  bool is_two_phase = false;
};

Result<std::optional<SlotInfo>> ReadSlot(Connection& connection, const std::string& name);

// How much log each of this database's slots keeps.
Result<std::map<std::string, RetainedLog>> ReadRetainedLogs(Connection& connection);

// After its reader has gone, the server takes a moment to let go. If it never does, the next reader
// is told so.
Status AwaitSlotFree(Connection& connection, const std::string& name);

struct NewSlot {
  Lsn consistent_point;  // The snapshot holds exactly the transactions that commit before it.
  std::string snapshot;  // Can be imported until the next command on the creating connection.
};

// Waits for the writing transactions that are open, and logs them through `observer`. From
// PostgreSQL 17 on, a slot that lasts is one that standbys may keep a copy of.
Result<NewSlot> CreateSlot(Connection& replication, Connection& observer, const std::string& name,
                           bool temporary);

// Lets a caller go on with other work while CreateSlot would wait for long.
class OpenWriters {
 public:
  // Whether the writing transactions have ended that were open at the first call since the last
  // yes. Later ones do not count, or overlapping ones could put a slot off for ever.
  Result<bool> HaveEnded(Connection& connection);

 private:
  std::string xids_;
  Instant log_at_;
};

// Returns whether it existed. With `evict` it first ends a session that holds the slot, which is
// for a caller who knows that to be left over from a dead process.
Result<bool> DropSlot(Connection& connection, const std::string& name, bool evict);

// No later than the commit time of the first transaction that the slot will give, nor than now.
Result<Timestamp> OldestCommitTime(Connection& connection, const std::string& slot,
                                   const std::string& publication);

}  // namespace tidemark::pg
