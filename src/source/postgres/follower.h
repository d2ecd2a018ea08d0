#pragma once

#include <cstdint>

#include "source/postgres/change_reader.h"
#include "source/postgres/heartbeat.h"
#include "source/postgres/promotion.h"
#include "source/postgres/slot.h"

namespace tidemark::pg {

// Follows the stream of a feed that exists: decides when it may be resolved, and fits in the DDL
// that the stream does not show, and the scans that come after the start.
class Follower {
 public:
  struct Parts {
    const Config& config;
    Connection& catalog;
    TableSet& tables;
    LogStream& stream;
    Heartbeat& heartbeat;
    PromotionWatch& promotions;
    EventWriter& out;
  };

  Follower(const Parts& parts, const Checkpoint& from, Position position);

  // Succeeds only at end_time.
  Status Run();

 private:
  using Outcome = ChangeReader::Outcome;

  enum class Standing : uint8_t {
    kSettled,  // The tables are as the catalog has them, and owe no scan.
    kWaiting,  // One of them cannot be published or scanned yet.
    kAtEnd,
  };

  Status Follow();
  Status NoteUndecodable(const Error& error);

  // Follows the catalog as far as it can.
  Result<Standing> Settle();
  Status Look();
  Status Republish();
  // Reads until the next look at the catalog.
  Result<Outcome> ReadInterval(Duration rest);
  // Returns whether it has finished any leaf.
  Result<bool> ScanBehindStream();
  Status DeliverUpToNow();
  Status Finish();

  const Parts parts_;
  const Checkpoint& from_;
  CatalogWatch watch_;
  ChangeReader reader_;
  bool past_start_ = false;
  bool is_due_ = false;  // For a resolved timestamp.
  Instant due_by_ = MonotonicNow() + parts_.config.heartbeat_interval * 3 / 2;
  Timestamp scanned_at_;
  OpenWriters open_writers_;
  bool is_republished_ = false;  // The publication has been given the feed's tables, and no others.
  uint64_t first_beat_after_ = 0;  // The heartbeat that follows that in the stream.
  Instant republish_due_;
  Duration publish_wait_{};  // Of the last try, if it failed.
};

}  // namespace tidemark::pg
