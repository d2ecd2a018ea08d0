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

// Everything that is saved about one feed, in one piece, so that its parts always agree.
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

  bool exists_at_source() const { return !checkpoint.start.is_zero(); }
  bool has_ended() const { return state == JobState::kCanceled || state == JobState::kSucceeded; }
  bool operator==(const JobRecord&) const = default;
};

// A line with the format's version and a CRC-32 of the rest, then JSON. That starts with the
// checkpoint, so most saves change only the first sector.
std::string SerializeRecord(const JobRecord& record);
// Refuses a damaged record, and one in a newer format.
Result<JobRecord> ParseRecord(std::string_view stored);

// The same, for a sink that keeps a feed's checkpoint.
std::string SerializeCheckpoint(const Checkpoint& checkpoint);
Result<Checkpoint> ParseCheckpoint(std::string_view stored);

}  // namespace tidemark
