#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "source/source.h"

namespace tidemark {

// What a job is meant to do. A paused or a failed one can be resumed; the last two are for good.
enum class JobState : uint8_t { kRunning, kPaused, kFailed, kCanceled, kSucceeded };

// Where one shard goes on after an ALTER CHANGEFEED.
struct Staged {
  std::vector<FeedTable> tables;
  Checkpoint checkpoint;

  bool operator==(const Staged&) const = default;
};

// Everything that is saved about one feed, in one piece, so that its parts always agree. Each shard
// after the first has a record of its own, with only what its attempts need.
struct JobRecord {
  std::string feed_id;
  uint32_t epoch = 0;  // Raised and saved before each attempt.
  JobState state = JobState::kRunning;
  std::string error;      // What has put it in that state, unless a user has.
  bool released = false;  // It has ended, and holds nothing at its source any more.
  Timestamp created;
  Timestamp started;  // When it last began to run.
  Timestamp finished;
  Timestamp modified;  // By anything but a checkpoint.
  // Of a server's job. It is the only member with secrets, and loses them once that is released.
  std::string statement;

  // What makes it this feed and no other.
  std::string source;
  std::string destination;
  std::string targets;
  std::map<std::string, std::string> fixed_options;

  std::vector<FeedTable> tables;
  Checkpoint checkpoint;

  uint32_t shards = 1;
  uint32_t formed = 0;   // Of several shards, how many are known to exist at their sources.
  uint32_t resumes = 0;  // Tells a shard's failure from one that a user has dealt with.
  Timestamp not_before;  // A shard that is added starts later than all that has been resolved.
  Timestamp scanned;     // The first frontier.
  // A shard whose own count is lower takes its entry of `staged`, which starts with shard 1. So an
  // alteration of all shards is one write.
  uint32_t alterations = 0;
  std::vector<Staged> staged;

  // Whether a crash could orphan anything of it.
  bool is_saved() const { return epoch > 0 || shards > 1; }
  bool exists_at_source() const { return !checkpoint.start.is_zero(); }
  // On all the shards that it began with.
  bool is_created() const { return exists_at_source() && (shards == 1 || formed > 0); }
  bool has_ended() const { return state == JobState::kCanceled || state == JobState::kSucceeded; }
  // Whether users may pause, resume and alter it.
  bool is_controllable() const { return is_created() && !has_ended(); }
  // Its creation was refused.
  bool is_gone() const { return released && !is_created(); }
  bool operator==(const JobRecord&) const = default;
};

// In the stored format. The JSON starts with the checkpoint, so most saves change only the first
// sector.
std::string SerializeRecord(const JobRecord& record);
// Refuses a damaged record, and one in a newer format.
Result<JobRecord> ParseRecord(std::string_view stored);

}  // namespace tidemark
