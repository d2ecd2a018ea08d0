#pragma once

#include <cstdint>

#include "source/follow_plan.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/scan/scan.h"
#include "source/postgres/stream/change_reader.h"
#include "source/postgres/stream/heartbeat.h"
#include "source/postgres/stream/promotion.h"

namespace tidemark::pg {

// Follows the stream of a feed that exists, and fits in the DDL that the stream does not show and
// the scans that come after the start. FollowPlan decides each step, and this class carries it out
// on PostgreSQL.
//
// One thread calls Run, once. The parts and the checkpoint must outlive the follower.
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

  Status Follow();
  FollowPlan::Facts GatherFacts() const;
  Status Take(const FollowPlan::Action& action);

  // The steps.
  Status CheckCatalog();
  Status ReadToMarker();
  Status Publish();
  Status OpenSnapshot();
  Status ReadToSnapshot();
  Status ScanAt(Timestamp timestamp);
  Status ReadStream();

  Status SavePromotions();
  Status DeliverUpToNow();
  Status NoteUndecodable(const Error& error);
  Status Finish();

  const Parts parts_;
  const Checkpoint& from_;
  CatalogWatch watch_;
  ChangeReader reader_;
  FollowPlan plan_;
  bool is_at_end_ = false;  // The next transaction is at or after end_time.
  OpenWriters open_writers_;
  std::unique_ptr<Scan> scan_;  // Set from OpenSnapshot until ScanAt.
  Lsn snapshot_point_;
  // The number of the first heartbeat after the last change to the publication.
  uint64_t first_beat_after_ = 0;
};

}  // namespace tidemark::pg
