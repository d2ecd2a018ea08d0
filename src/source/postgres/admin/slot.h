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

struct SlotRetention {
  RetainedLog log;
  Lsn server_end;
};

// How much log each of this database's slots keeps.
Result<std::map<std::string, SlotRetention>> ReadRetainedLogs(Connection& connection);

// Waits until the slot is free, since the server takes a moment to release a slot whose reader has
// gone. A timeout is no error: the slot's next reader gets one instead.
Status AwaitSlotFree(Connection& connection, const std::string& name);

// Creates a slot, and returns its position. That waits for the writing transactions that are open,
// which are looked up on `observer` and logged. From PostgreSQL 17 on, a slot that is not temporary
// is a failover slot, which standbys may keep a copy of.
Result<Lsn> CreateSlot(Connection& replication, Connection& observer, const std::string& name,
                       bool temporary);
// Names the transactions that CreateSlot has to wait for, if there are any.
std::optional<Error> FindSlotBlockers(Connection& observer);

// Fails unless the server has a slot and a sender to spare.
Status CheckRoomForSlot(Connection& connection);
// Creates a slot that starts where `original` stands, and like it is a failover slot if it can be.
Status CopySlot(Connection& replication, const std::string& original, const std::string& name);

// Returns whether the slot existed. With `evict`, first ends the session that holds the slot; the
// caller must know that the session is left over from a dead process.
Result<bool> DropSlot(Connection& connection, const std::string& name, bool evict);

// Returns a time that is no later than now, nor than the commit of the first transaction that the
// slot will give.
Result<Timestamp> OldestCommitTime(Connection& connection, const std::string& slot,
                                   const std::string& publication);

}  // namespace tidemark::pg
