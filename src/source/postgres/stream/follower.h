#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "source/follow_plan.h"
#include "source/postgres/catalog/publisher.h"
#include "source/postgres/scan/joining.h"
#include "source/postgres/scan/scanner.h"
#include "source/postgres/stream/change_reader.h"
#include "source/postgres/stream/heartbeat.h"
#include "source/postgres/stream/promotion.h"

namespace tidemark::pg {

// Follows the stream of a feed that exists, and fits in the DDL that the stream does not show and
// the scans that run beside it. FollowPlan decides each step, and this class carries it out on
// PostgreSQL.
//
// One thread calls Run, once. The parts must outlive the follower.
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

  // Where the follower starts.
  struct Start {
    Timestamp feed_start;
    Position position;
    OwedKeys owed{{}};
    std::map<Oid, ScanPlace> places;
    std::vector<ResolvedSpan> finished;  // The sorted pieces that the first scan has sent.
    uint64_t last_rescan = 0;
    std::vector<PieceMerger::Suspect> suspects;
  };

  Follower(const Parts& parts, Start start);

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
  Status StartScans();
  Status ReadStream();

  // Reads one transaction, and lets the scans go on meanwhile.
  Result<Outcome> ReadTransaction(Instant deadline = Instant::max());
  Status TakeUpRescans();
  Status SavePromotions();
  Status DeliverUpToNow();
  Status NoteUndecodable(const Error& error);
  Status Finish();

  const Parts parts_;
  ScanPace pace_;
  CatalogWatch watch_;
  PieceMerger pieces_;
  OwedKeys owed_;
  ChangeReader reader_;
  Publisher publisher_;
  JoiningLeaves joining_;
  Scanner scanner_;
  FollowPlan plan_;
  bool is_at_end_ = false;  // The next transaction is at or after end_time.

  std::map<Oid, TableTrouble> troubled_;  // As of the last check of the catalog.
  uint64_t last_rescan_;
  // The number of the first heartbeat after the publication became exact. Nothing while it is not.
  std::optional<uint64_t> first_exact_beat_;
};

}  // namespace tidemark::pg
