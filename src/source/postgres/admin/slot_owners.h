#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/error.h"
#include "pg/connection.h"

namespace tidemark::pg {

// Nobody reads the slot of a job that is paused or waits for its sink. The process that has such
// jobs marks their slots with advisory locks, so that others can tell them from abandoned ones.

// The id of each slot's job, by the slot's name. The id is zero for `tidemark run`.
using SlotOwners = std::map<std::string, int64_t>;

// Changes the marks of `connection` from `held` to `wanted`, and updates `held`. The marks last as
// long as the connection.
Status MarkSlots(Connection& connection, SlotOwners& held, const SlotOwners& wanted);

// The slots, in any of the server's databases, that a running process has marked.
Result<SlotOwners> ReadSlotOwners(Connection& connection);

// The error that says which job has the slot, and how to free it.
Error SlotIsHeld(const std::string& slot, int64_t job);

}  // namespace tidemark::pg
