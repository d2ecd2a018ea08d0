#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/spool.h"
#include "base/timestamp.h"

// A capture reads a database's stream of changes once, into a change log that its feeds share.
namespace tidemark {

namespace changelog {
class Space;
}

// Where the captures of a process keep their data. What it points to must outlive them.
struct CaptureSpace {
  // A directory that the process has locked. Empty if no log is to outlast its feed's attempt.
  std::string state;
  Duration retention{};  // How much history the logs keep beyond what their feeds need.
  changelog::Space* log = nullptr;
  SpillSpace backlog;
  SpillSpace fetches;
};

// A capture at one moment, for a listing.
struct CaptureView {
  uint32_t shard = 0;
  std::string hold;  // See SourceDatabase::HoldOf.
  std::string publication;
  bool is_reading = false;
  std::optional<Error> trouble;
  std::vector<int64_t> jobs;

  uint64_t log_bytes = 0;
  uint64_t held_bytes = 0;  // The part that some feed needs. The rest is history.
  int64_t holder = 0;       // The job with the lowest checkpoint.
  Timestamp oldest;         // Zero if the log has not begun.
  Timestamp newest;
  // How far the hold is behind the end of the database's own log. Nothing if that is not known.
  std::optional<uint64_t> lag_bytes;

  std::string_view Status() const {
    if (!trouble) return is_reading ? "running" : "starting";
    if (is_reading) return "full";
    return trouble->is_permanent() ? "failed" : "retrying";
  }
};

}  // namespace tidemark
