#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/error.h"
#include "pg/connection.h"

namespace tidemark::pg {

// Nobody reads the slot of a job that is paused or waits for its sink. The process that has such
// jobs marks their slots with advisory locks, so that others can tell them from abandoned ones.

// By slot, the id of its job. That of tidemark run is zero.
using SlotHolds = std::map<std::string, int64_t>;

// Takes `connection` from the marks `held` to those `wanted`. They last as long as it does.
Status HoldSlots(Connection& connection, SlotHolds& held, const SlotHolds& wanted);

// Those of all the server's slots that a running process has marked.
Result<SlotHolds> ReadSlotHolds(Connection& connection);

// Says who has the slot, and how to free it there.
Error SlotIsHeld(const std::string& slot, int64_t job);

}  // namespace tidemark::pg
