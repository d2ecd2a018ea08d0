#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "source/follow_plan.h"
#include "source/postgres/capture/heartbeat.h"
#include "source/postgres/catalog/publisher.h"
#include "source/postgres/scan/joining.h"
#include "source/postgres/scan/scanner.h"
#include "source/postgres/stream/change_reader.h"
#include "source/postgres/stream/promotion.h"

namespace tidemark::pg {

// Follows the log for a feed that exists, and fits in the DDL that the changes do not show and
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
    const Seat& seat;
    FeedLog& log;
    PromotionWatch& promotions;
    EventWriter& out;
  };

  // Where the follower starts.
  struct Start {
    Timestamp feed_start;
    Position position;
    std::optional<SeenByScan> seen;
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
  Status ReadToLook();

  // Reads one transaction, and lets the scans go on meanwhile.
  Result<Outcome> ReadTransaction();
  void ForgetLostMarker();
  void UpdateInterest();
  Status AnnounceNewRules();
  Status ForgetFormerFilters();
  Status TakeUpRescans();
  Status SavePromotions();
  Status DeliverUpToNow();
  Status Conclude(const Error& error);
  Status NoteGap(const std::string& gap);
  bool NeedsScan(const CatalogChanges& changes);
  Status Finish();

  const Parts parts_;
  Capture& capture_;
  Heartbeat& heartbeat_;
  ScanPace pace_;
  CatalogView view_;
  CatalogWatch watch_;
  PieceMerger pieces_;
  OwedKeys owed_;
  ChangeReader reader_;
  Publisher publisher_;
  JoiningLeaves joining_;
  Scanner scanner_;
  FollowPlan plan_;
  bool has_look_ = false;
  // What the feed's Interest was last made from: its tables, its owed keys and its doubts.
  std::optional<std::tuple<uint64_t, uint64_t, std::set<Oid>>> interest_basis_;
  bool is_at_end_ = false;  // The next transaction is at or after end_time.

  std::map<Oid, TableTrouble> troubled_;  // As of the last check of the catalog.
  uint64_t last_rescan_;
  // The number of the first heartbeat after the publication became exact. Nothing while it is not.
  std::optional<uint64_t> first_exact_beat_;
};

}  // namespace tidemark::pg
