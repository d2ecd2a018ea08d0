#include "source/postgres/capture/timeline.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tidemark::pg {

Result<Timeline> ReadTimeline(Connection& replication) {
  TM_ASSIGN(const Rows server, replication.Query("IDENTIFY_SYSTEM"));
  Timeline timeline{server.Id(0, 1)};
  if (timeline.id == 1) return timeline;
  const auto history = replication.Query(fmt::format("TIMELINE_HISTORY {}", timeline.id));
  // A server that was restored without its history file runs all the same.
  if (!history && replication.sqlstate() == "58P01") return timeline;
  if (!history) return history.error();
  for (const std::string_view line : Split(history->View(0, 1), '\n')) {
    const auto fields = Split(line, '\t');
    if (fields.size() < 2) continue;
    const auto id = ParseNumber<uint32_t>(fields[0]);
    const auto fork = Lsn::Parse(fields[1]);
    if (id && fork) timeline.forks[*id] = *fork;
  }
  return timeline;
}

}  // namespace tidemark::pg
