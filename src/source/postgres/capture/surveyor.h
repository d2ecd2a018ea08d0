#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "log/writer.h"
#include "source/postgres/capture/board.h"
#include "source/postgres/capture/catalog_reader.h"
#include "source/postgres/capture/coverage.h"
#include "source/postgres/capture/heartbeat.h"
#include "source/postgres/capture/shared_publication.h"

namespace tidemark::pg {

// Finds the DDL that the stream does not show, once for all of a capture's feeds, and writes it to
// the log in its place. For one thread. The parts must outlive the surveyor.
class Surveyor {
 public:
  struct Parts {
    const Access& access;
    Connection& catalog;
    Members& members;
    const SharedPublication& publication;
    Heartbeat& heartbeat;
    Board& board;
    const changelog::Log& log;
    changelog::Writer& writer;
  };

  explicit Surveyor(const Parts& parts)
      : parts_(parts),
        reader_(parts.access, parts.catalog, parts.members),
        coverage_(parts.catalog, parts.writer) {}

  // Takes the notes that stand at the log's end.
  Status Load(const changelog::Notes& notes);

  // Looks at the catalog, and logs what has changed, and then the look. `clock` is the timestamp of
  // the last transaction.
  Status TakeLook(Timestamp clock);
  // Logs a Relation message of the transaction `xid`, after a look if DDL that no look has seen
  // bears on the relation's next changes.
  Status Announce(std::string_view message, uint32_t xid, Timestamp clock);
  // Call this within the transaction of each own heartbeat.
  Status AtHeartbeat(uint64_t number, Timestamp clock);

  const Snapshot& snapshot() const { return snapshot_; }
  bool is_look_wanted() const { return ticket_ != parts_.board.looks_wanted(); }
  Duration rest() const { return rest_; }

 private:
  // By leaf, the tables that have it: itself, or those above it, in the order of their OIDs.
  using Roots = std::map<Oid, std::vector<Oid>>;

  // Facts that wait for their marker.
  struct Unsettled {
    uint64_t marker = 0;
    std::shared_ptr<const TableFacts> facts;  // Null for a table that has left.
  };

  // A look has found nothing published but the image's tables.
  struct Exactness {
    uint64_t marker = 0;
    uint64_t departures = 0;
  };

  Status CheckExactness();
  void LoseExactness();
  // Returns whether anything has changed.
  Result<bool> LogFindings(CatalogReader::Reading& reading, uint64_t marker, Timestamp clock);
  Status NoteLeavers(const Roots& before, uint64_t marker);
  void Settle(Oid root, const std::shared_ptr<const TableFacts>& facts);
  Result<bool> NeedsLook(const Relation& relation, uint32_t xid);
  Result<Announcement> Identify(const Relation& relation);
  Result<Announcement> IdentifyUnlisted(const Relation& relation);
  bool IsKnown(Oid relation) const;
  // Whether the relation can have been published only as a partition of one of the image's tables.
  bool IsStranger(Oid relation) const { return streams_only_known_ && !IsKnown(relation); }

  const Parts parts_;
  CatalogReader reader_;
  CoverageWatch coverage_;

  std::shared_ptr<const FactsByTable> latest_ = std::make_shared<FactsByTable>();
  std::map<Oid, size_t> hashes_;  // Of the encoded facts in `latest_`.
  Roots roots_;                   // Of the leaves in `latest_`.
  FactsByTable settled_;
  std::map<Oid, Unsettled> unsettled_;
  std::map<Oid, uint64_t> dropped_relations_;  // With the marker after which no change can come.
  std::vector<std::shared_ptr<const Interest>> interests_;  // As of the last look.
  Snapshot snapshot_;
  Duration rest_{};
  Duration probe_time_{};  // Spent on probes for altered columns since the last look.
  uint64_t passed_ = 0;
  uint64_t ticket_ = 0;  // See Board::WantLook.

  bool streams_only_known_ = false;
  uint64_t departures_ = 0;  // See Look::departures.
  std::optional<Exactness> exactness_;
  Instant exactness_due_;
};

}  // namespace tidemark::pg
