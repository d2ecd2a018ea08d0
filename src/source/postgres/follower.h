#pragma once

#include "source/postgres/change_reader.h"
#include "source/postgres/heartbeat.h"

namespace tidemark::pg {

// Follows the stream of a feed that exists: decides when it may be resolved, and fits in the scans
// that come after the start.
class Follower {
 public:
  struct Parts {
    const Config& config;
    Connection& catalog;
    TableSet& tables;
    ReplicationStream& stream;
    Heartbeat& heartbeat;
    EventWriter& out;
  };

  Follower(const Parts& parts, const Checkpoint& from, Position position);

  // Succeeds only at end_time.
  Status Run();

 private:
  using Outcome = ChangeReader::Outcome;

  Status Follow();
  // Reads until the feed may be due for a resolved timestamp.
  Result<Outcome> ReadInterval();
  Status ScanBehindStream();
  Status DeliverUpToNow();
  Status Finish();

  const Parts parts_;
  const Checkpoint& from_;
  CatalogWatch watch_;
  ChangeReader reader_;
  bool past_start_ = false;
  Timestamp scanned_at_;
};

}  // namespace tidemark::pg
