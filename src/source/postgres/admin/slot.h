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

// Waits until the slot is free, since the server takes a moment to release a slot whose reader has
// gone. A timeout is no error: the slot's next reader gets one instead.
Status AwaitSlotFree(Connection& connection, const std::string& name);

struct NewSlot {
  Lsn consistent_point;  // The snapshot has exactly the transactions that commit before this.
  std::string snapshot;  // Can be imported until the next command on the creating connection.
};

// Creates a slot. That waits for the writing transactions that are open, which are looked up on
// `observer` and logged. From PostgreSQL 17 on, a slot that is not temporary is a failover slot,
// which standbys may keep a copy of.
Result<NewSlot> CreateSlot(Connection& replication, Connection& observer, const std::string& name,
                           bool temporary);

// Returns whether the slot existed. With `evict`, first ends the session that holds the slot; the
// caller must know that the session is left over from a dead process.
Result<bool> DropSlot(Connection& connection, const std::string& name, bool evict);

// Returns a time that is no later than now, nor than the commit of the first transaction that the
// slot will give.
Result<Timestamp> OldestCommitTime(Connection& connection, const std::string& slot,
                                   const std::string& publication);

}  // namespace tidemark::pg
