#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "source/source.h"

namespace tidemark {

// What a job is meant to do. A paused or a failed job can be resumed; a canceled or a succeeded job
// has ended for good.
enum class JobState : uint8_t { kRunning, kPaused, kFailed, kCanceled, kSucceeded };

// The tables and the checkpoint from which one shard resumes after an ALTER CHANGEFEED.
struct StagedShard {
  std::vector<FeedTable> tables;
  Checkpoint checkpoint;

  bool operator==(const StagedShard&) const = default;
};

// Everything that is saved about one feed, in one piece, so that its parts always agree. Each shard
// after the first has a record of its own, with only what its attempts need.
struct JobRecord {
  std::string feed_id;
  uint32_t epoch = 0;  // Raised and saved before each attempt.
  JobState state = JobState::kRunning;
  std::string error;      // The error that caused `state`, if any.
  bool released = false;  // The job has ended, and holds nothing at its source any more.
  Timestamp created;
  Timestamp started;  // When the last attempt began.
  Timestamp finished;
  Timestamp modified;  // The last change other than a checkpoint.
  // The statement, for a server's job only. No other member has a user's secrets, and this one is
  // redacted once the job is released.
  std::string statement;
  std::string seal;  // See feed/seal.h.

  // These four are the feed's identity, which tells its record from another feed's.
  std::string source;
  std::string destination;
  std::string targets;
  std::map<std::string, std::string> fixed_options;

  std::vector<FeedTable> tables;
  Checkpoint checkpoint;

  uint32_t shards = 1;
  uint32_t formed = 0;  // With several shards, how many are known to exist at their sources.
  // How often the job was resumed. Tells a shard's new failure from one before the last resume.
  uint32_t resumes = 0;
  // An added shard starts after this time, so later than all that has been resolved.
  Timestamp not_before;
  Timestamp scanned;  // The first frontier, at which the initial scan was done.
  // The meter's readings at the last checkpoint, so that a restart does not make a feed with dead
  // letters look well. Both are zero until a row has gone there.
  Timestamp dead_letter_at;
  Timestamp delivered_at;
  // How often the feed was altered. A shard whose own count is lower takes its entry of `staged`,
  // which starts with shard 1. So an alteration of all shards is one write.
  uint32_t alterations = 0;
  std::vector<StagedShard> staged;
  // In the job's own record: the last request, and all that some shard may not have taken up.
  std::vector<RescanRequest> rescans;

  // Whether the record has to be saved, because a crash could orphan some part of the feed.
  bool is_saved() const { return epoch > 0 || shards > 1; }
  bool exists_at_source() const { return !checkpoint.start.is_zero(); }
  // Whether the feed exists at the source of every shard that it began with.
  bool is_created() const { return exists_at_source() && (shards == 1 || formed > 0); }
  bool has_ended() const { return state == JobState::kCanceled || state == JobState::kSucceeded; }
  bool is_at_rest() const { return state == JobState::kPaused || state == JobState::kFailed; }
  // Whether users may pause, resume and alter the job.
  bool is_controllable() const { return is_created() && !has_ended(); }
  // Whether the job's creation was refused or given up, and nothing is left of it.
  bool is_gone() const { return released && !is_created(); }
  bool operator==(const JobRecord&) const = default;
};

// Returns the record in the stored format. The JSON starts with the checkpoint, so most saves
// change only the first sector.
std::string SerializeRecord(const JobRecord& record);
// Refuses a damaged record, and one in a newer format.
Result<JobRecord> ParseRecord(std::string_view stored);

}  // namespace tidemark
