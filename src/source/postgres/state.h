#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "row/table.h"
#include "source/policies.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/lsn.h"
#include "source/snapshot.h"
#include "source/source.h"
#include "source/table_life.h"

// What the PostgreSQL source keeps in a checkpoint. The state file's version covers it.
namespace tidemark::pg {

// The first rows of a transaction, which a sink has committed without the others.
struct SentRows {
  Lsn commit;
  uint64_t count = 0;
  uint32_t checksum = 0;  // A checksum of the rows' tables and keys.

  bool operator==(const SentRows&) const = default;
};

// The end of the last transaction that is delivered, and the clock there.
struct Position {
  Lsn lsn;
  Timestamp clock;
  // That transaction's commit time, which tells it from another log's transaction at the same
  // position. Zero if no transaction ends there.
  int64_t commit_nanos = 0;
  SentRows sent;  // The rows of the next transaction that are already committed.
};

struct WatchedLeaf {
  Oid oid = 0;
  std::string schema;
  std::string name;
  Attachment attachment;
  Oid filenode = 0;
  Oid membership = 0;  // See Membership::id. Zero until the leaf is published.
  TableLife life = TableLife::kStreaming;
  // A number that tells the pieces of the leaf's owed scan from those of its earlier scans.
  uint32_t scan = 0;
  std::string bounds;  // See catalog/bounds.h.

  void Apply(TableEvent event) { life = Transition(life, event); }
  bool owes_scan() const { return OwesScan(life); }
  // Whether the leaf's changes are skipped, so that no consumer has any of its rows.
  bool is_skipped() const { return SkipsChanges(life); }
  bool is_adopted() const { return IsAdopted(life); }
  bool is_gone() const { return life == TableLife::kGone; }
  bool is_unpublished() const { return membership == 0 && !is_gone(); }
  bool operator==(const WatchedLeaf&) const = default;
};

struct WatchedTable {
  std::string name;  // Qualified and quoted for SQL.
  bool partitioned = false;
  // The latest version. Its table_id is the table's OID. Only the columns of user-defined types
  // have their `type` set, as it was when the version was made; WithTypes adds the others.
  TableVersion shape;
  Definition definition;  // As of the last catalog check whose findings were applied.
  std::vector<WatchedLeaf> leaves;
  TableLife life = TableLife::kStreaming;
  // The stream has shown the table without one of its columns, so the table is backfilled even if
  // the catalog shows no such change.
  bool lost_column = false;
  // When ALTER added the table without a scan. The log may have its earlier changes for other
  // feeds. A failover can take the position back, and the clock can go back too, so both are kept.
  Lsn added_at;
  int64_t added_nanos = 0;

  Oid root() const { return shape.table_id; }
  void Apply(TableEvent event) { life = Transition(life, event); }
  bool has_gap() const { return HasGap(life); }
  bool has_leaf_to_scan() const { return std::ranges::any_of(leaves, &WatchedLeaf::owes_scan); }
  bool skips_all_leaves() const { return std::ranges::all_of(leaves, &WatchedLeaf::is_skipped); }
  // Null if the table lacks the leaf. `leaves` is sorted by OID.
  const WatchedLeaf* FindLeaf(Oid oid) const {
    const auto found = std::ranges::lower_bound(leaves, oid, {}, &WatchedLeaf::oid);
    return found != leaves.end() && found->oid == oid ? &*found : nullptr;
  }
};

struct AlteredTable {
  // The table as the catalog has it. Its version number is the one that the feed had reached at the
  // check.
  WatchedTable live;
  SchemaChange change;
  // The key's values are rewritten. For an exact copy, any unique index counts as a key.
  bool rewrites_key = false;
  bool restarts = false;
  // The known leaves that the check did not find. Leaves that are adopted after the check are
  // missing from `live` too, but are not lost.
  std::vector<Oid> lost;
  bool is_renamed = false;     // The sink's copy takes the new name, and keeps its rows.
  bool changes_types = false;  // A column's type has a renamed label, or other fields.
};

// What a catalog check has found. The changes take effect at the heartbeat whose content is
// `marker`, and so in the same place in a replay.
struct CatalogChanges {
  std::string marker;
  std::vector<Oid> left;
  std::vector<AlteredTable> altered;
  std::vector<WatchedTable> joined;
  TypeFacts types;
};

// How far a scan has come in one leaf.
struct ScanPlace {
  Oid leaf = 0;
  Oid filenode = 0;
  uint32_t scan = 0;   // See WatchedLeaf::scan.
  uint32_t block = 0;  // All blocks before this one are sent.
};

// A scan of rows that consumers should have already. It takes the leaves in the order of their
// OIDs.
struct Rescan {
  Oid root = 0;
  std::string condition;  // Empty for all rows.
  // The feed itself owes this scan, of its default partitions alone, since a partition's drop may
  // have removed their rows. Resolved timestamps wait for it.
  bool is_owed = false;
  // The sink's copy is first searched for rows that the table lacks.
  bool sweeps = false;
  std::string swept;  // CopyReader::Page::next, in hexadecimal.
  ScanPlace place;
};

struct FeedCatalog {
  bool with_stored_generated = false;
  std::string database;            // Set if the feed marks transactions. It is not saved.
  bool routes_partitions = false;  // Each partition has a topic of its own.
  PublicationEdition publication;
  std::set<TablePath> names;  // The names in the targets, whether or not a table has them.
  // The stream holds no changes of tables that have left, so a relation that is new to the feed is
  // a partition of one of its tables.
  bool streams_only_own = false;
  std::string undecodable;  // The gap that keeps the feed from going past the checkpoint.
  // The end of the server's log when some of the tables were last read from the catalog itself. A
  // look that began earlier may not know of them.
  Lsn described_at;
  Lsn judged_at;  // Look::ended of the last look that has changed anything here.
  TypeFacts types;
  uint32_t last_version = 0;  // The highest version of any table that has left.
  Oid last_leaver = 0;        // The highest OID of any table that has left.
  uint32_t last_scan = 0;
  // The change to the publication that the feed could not follow. The feed stays ended even if the
  // change is undone.
  std::string ended_by;
  std::optional<CatalogChanges> pending;
  std::map<Oid, WatchedTable> tables;
  std::map<uint32_t, Rescan> rescans;  // By a number from `last_scan`.
  Rulebook rules;

  // Whether a scan of a table that joins may double rows that consumers have from an earlier stay.
  bool MayDouble(const WatchedTable& table) const {
    return table.shape.key.empty() && table.root() <= last_leaver;
  }
};

void PutPosition(const Position& position, SourceState& state);
Result<Position> GetPosition(const SourceState& state);

// Writes all of the catalog but its tables, rescans and rules. Each table has an entry of its own,
// so that a change to one table costs little.
void PutHeader(const FeedCatalog& catalog, SourceState& state);
// Writes one table's entry, or removes the entry if the catalog lacks the table.
void PutTable(const FeedCatalog& catalog, Oid root, SourceState& state);
void PutRescan(const FeedCatalog& catalog, uint32_t number, SourceState& state);
Result<FeedCatalog> GetCatalog(const SourceState& state);

// Writes how far a leaf's owed scan has come. A place at block zero has no entry.
void PutScanPlace(const ScanPlace& place, SourceState& state);
Result<std::map<Oid, ScanPlace>> GetScanPlaces(const SourceState& state);

// The range of the transactions that were streamed, and may not have been visible yet.
using UnseenRange = std::optional<std::pair<uint32_t, uint32_t>>;
inline constexpr UnseenRange kAllXids = std::pair(1U, UINT32_MAX);
void PutUnseen(const UnseenRange& range, SourceState& state);
// Whether `xid` is in the checkpoint's range. True if the checkpoint has no such entry.
bool MayBeUnseen(const SourceState& state, uint32_t xid);
// False for a checkpoint of release 0.1.0, which owed no keys either.
bool TracksUnseen(const SourceState& state);

// A first scan's snapshot is taken a moment after the feed's start. The transactions that it sees
// are in the scan, so the feed passes them by in the stream.
struct SeenByScan {
  Snapshot snapshot;
  Lsn until;  // None of them ends after this.
};
void PutSeenByScan(const std::optional<SeenByScan>& seen, SourceState& state);
Result<std::optional<SeenByScan>> GetSeenByScan(const SourceState& state);

void PutCaptureNames(const CaptureNames& names, SourceState& state);
std::optional<CaptureNames> GetCaptureNames(const SourceState& state);

// The stream's span, which contains the spans of all scans.
inline Span NodeSpan() { return {"0/", "00"}; }

}  // namespace tidemark::pg
