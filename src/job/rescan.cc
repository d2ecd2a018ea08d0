#include "job/rescan.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "job/alter.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

constexpr size_t kWaitingRescansMax = 100;

// The last request that every shard has taken up.
Result<uint64_t> LastTakenUp(const JobRecord& head, ShardGroup* group) {
  uint64_t last = LastRescanIn(head.checkpoint.source_state);
  for (uint32_t shard = 1; shard < head.shards; ++shard) {
    TM_ASSIGN(const ShardView view, group->ViewOf(shard));
    last = std::min(
        last, view.record == nullptr ? 0 : LastRescanIn(view.record->checkpoint.source_state));
  }
  return last;
}

}  // namespace

Status RequestRescan(const AlterChangefeed& alteration, const JobSpec& spec, JobContext& context,
                     ShardGroup* group, const std::stop_token& stop) {
  if (spec.options.source.is_scan_only()) {
    return SqlError(sqlstate::kUnsupported, "a feed with initial_scan='only' reads one snapshot",
                    "create a new feed");
  }
  const auto head = context.saved.record();
  std::vector<TableName> tables;
  for (const TableName& name : alteration.rescan) {
    TM_ASSIGN(const uint32_t id, FindWatched(name, head->tables));
    const FeedTable& table = *std::ranges::find(head->tables, id, &FeedTable::id);
    if (!alteration.condition.empty())
      TM_TRY(context.database.CheckRescan(head->checkpoint, table, alteration.condition, stop));
    if (std::ranges::count(tables, table.name) == 0) tables.push_back(table.name);
  }
  TM_ASSIGN(const uint64_t taken_up, LastTakenUp(*head, group));
  return context.saved.Update([&](JobRecord& record) -> Status {
    if (record.has_ended()) return SqlError(sqlstate::kWrongState, "the job has ended");
    uint64_t number = record.rescans.empty() ? 0 : record.rescans.back().number;
    std::erase_if(record.rescans, [&](const RescanRequest& old) { return old.number <= taken_up; });
    if (record.rescans.size() + tables.size() > kWaitingRescansMax) {
      return SqlError(sqlstate::kTooComplex,
                      fmt::format("at most {} rescans can wait to begin", kWaitingRescansMax),
                      "name fewer tables, or let the job run first");
    }
    for (const TableName& table : tables)
      record.rescans.push_back({++number, table, alteration.condition});
    record.modified = Timestamp::Now();
    return {};
  });
}

bool HasWaitingRescan(const JobRecord& record) {
  return !record.has_ended() && !record.rescans.empty() &&
         record.rescans.back().number > LastRescanIn(record.checkpoint.source_state);
}

}  // namespace tidemark
