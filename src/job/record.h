#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "source/source.h"

namespace tidemark {

// Everything that is saved about one feed. It holds no secret.
struct JobRecord {
  std::string feed_id;
  uint32_t epoch = 0;     // Raised and saved before each attempt.
  bool finished = false;  // A bounded feed has delivered everything.

  // What makes it this feed and no other.
  std::string source;
  std::string destination;
  std::string targets;
  std::map<std::string, std::string> fixed_options;

  Checkpoint checkpoint;

  bool operator==(const JobRecord&) const = default;
};

// A line with the format's version and a CRC-32 of the rest, then JSON.
std::string SerializeRecord(const JobRecord& record);
// Refuses a damaged record, and one in a newer format.
Result<JobRecord> ParseRecord(std::string_view stored);

}  // namespace tidemark
