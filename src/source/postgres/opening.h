#pragma once

#include <memory>
#include <optional>
#include <string>

#include "source/postgres/capture/captures.h"
#include "source/postgres/scan/snapshot_scan.h"
#include "source/postgres/start.h"
#include "source/postgres/stream/feed_log.h"
#include "source/postgres/stream/promotion.h"

namespace tidemark::pg {

// Brings a feed that has its seat to where its follower starts: it creates or resumes the feed, and
// saves the checkpoint that no row may precede. For one thread. The parts must outlive it.
class Opening {
 public:
  struct Parts {
    const Config& config;
    Connection& catalog;
    const Seat& seat;
    TableSet& tables;
    PromotionWatch& promotions;
    EventWriter& out;
  };

  explicit Opening(const Parts& parts)
      : parts_(parts), capture_(*parts.seat.capture), stop_(parts.catalog.stop()) {}

  // The tables of a new feed must be published. `replication` is as for Capture::Mend.
  Status Create(std::optional<Connection> replication);
  Status CreateAtCursor(LogReader reader);
  Status Resume(const Checkpoint& from);
  // Runs a new feed's first scan, if it has one. Returns the sorted pieces that it has sent of the
  // leaves which it has not finished.
  Result<std::vector<ResolvedSpan>> ScanFirst();

  FeedLog& log() { return *log_; }
  Timestamp start() const { return start_; }
  const Position& position() const { return position_; }
  const std::optional<SeenByScan>& seen() const { return seen_; }

 private:
  Status AwaitCapture(std::optional<Connection> replication);
  Status TakeOver();
  Status OpenScan();
  Status StartOver(const std::string& gap);
  bool IsAlone() const;
  // Makes the reader's start the feed's position.
  void Settle(LogReader reader);
  // Returns the gap that a promotion may have left.
  std::optional<std::string> WatchPromotions();
  Status SaveCreated();
  Status Save(Progress progress);

  const Parts parts_;
  Capture& capture_;
  const std::stop_token stop_;
  std::optional<FeedLog> log_;
  Timestamp start_;
  Position position_;
  std::unique_ptr<SnapshotScan> scan_;
  std::optional<SeenByScan> seen_;
};

}  // namespace tidemark::pg
