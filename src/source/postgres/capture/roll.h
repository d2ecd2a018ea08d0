#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"

// The file that lists a database's lasting captures.
namespace tidemark::pg {

struct CaptureRecord {
  std::string slot;
  std::string publication;
  bool owns_publication = false;
  std::string identity;  // See Capture::Options.
  std::string key;
  bool is_open = false;     // New feeds join it.
  bool is_moved = false;    // It was made for the feeds that held a full log.
  uint64_t departures = 0;  // See SharedPublication::departures.
  // The ids of its durable feeds, each with the output that it claims, if any.
  std::map<std::string, std::string> feeds;
};

// A missing file has no records. Nor has a damaged one, since each feed's checkpoint names its
// capture too. A newer format is refused.
Result<std::vector<CaptureRecord>> ReadRoll(const std::string& path);
// Removes the file if there are no records.
Status WriteRoll(const std::string& path, const std::vector<CaptureRecord>& records);

}  // namespace tidemark::pg
