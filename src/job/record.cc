#include "job/record.h"

#include <nlohmann/json.hpp>

#include "feed/stored_format.h"
#include "spec/statement.h"

namespace tidemark {

// The members' names are the stored format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableName, parts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FeedTable, id, name, topic)
// NOLINTNEXTLINE: the macro's own style.
NLOHMANN_JSON_SERIALIZE_ENUM(JobState, {{JobState::kRunning, "running"},
                                        {JobState::kPaused, "paused"},
                                        {JobState::kFailed, "failed"},
                                        {JobState::kCanceled, "canceled"},
                                        {JobState::kSucceeded, "succeeded"}})

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RescanRequest, number, table, condition)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StagedShard, tables, checkpoint)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(JobRecord, feed_id, epoch, state, error, released,
                                                created, started, finished, modified, statement,
                                                source, destination, targets, fixed_options, tables,
                                                checkpoint, shards, formed, resumes, not_before,
                                                scanned, alterations, staged, rescans, seal,
                                                dead_letter_at, delivered_at)

std::string SerializeRecord(const JobRecord& record) {
  const SourceState& state = record.checkpoint.source_state;
  const bool needs_second = state.contains(kCaptureEntry) || Rulebook::IsIn(state) ||
                            record.statement.starts_with(kStoredConnection);
  return FrameStored(record, needs_second ? 2 : 1);
}

Result<JobRecord> ParseRecord(std::string_view stored) { return ParseStored<JobRecord>(stored); }

}  // namespace tidemark
