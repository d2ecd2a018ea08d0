#pragma once

#include <cstdint>
#include <map>

#include "pg/connection.h"
#include "source/postgres/lsn.h"

namespace tidemark::pg {

// A server's history of promotions, at one moment.
struct Timeline {
  uint32_t id = 0;
  std::map<uint32_t, Lsn> forks;  // Where the log left each of the earlier timelines.
};

Result<Timeline> ReadTimeline(Connection& replication);

}  // namespace tidemark::pg
