#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "row/table.h"
#include "source/policies.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/lsn.h"
#include "source/source.h"
#include "source/table_life.h"

// What the PostgreSQL source keeps in a checkpoint. The state file's version covers it.
namespace tidemark::pg {

// The first rows of a transaction, which a sink has committed without the others.
struct SentRows {
  Lsn commit;
  uint64_t count = 0;
  uint32_t checksum = 0;  // Of their tables and keys.

  bool operator==(const SentRows&) const = default;
};

// The end of the last transaction that is delivered, and the clock there.
struct Position {
  Lsn lsn;
  Timestamp clock;
  int64_t commit_nanos = 0;  // Tells that transaction from another log's. Zero if there was none.
  SentRows sent;             // Of the next one.
};

struct WatchedLeaf {
  Oid oid = 0;
  std::string schema;
  std::string name;
  Attachment attachment;
  Oid filenode = 0;
  Oid membership = 0;  // See Membership. Zero until it is published.
  TableLife life = TableLife::kStreaming;
  uint32_t scan = 0;  // Tells the pieces of the scan that it owes from those of earlier ones.

  void Undergo(TableEvent event) { life = Transition(life, event); }
  bool owes_scan() const { return OwesScan(life); }
  // No consumer has any of its rows.
  bool is_passed_by() const { return PassesChangesBy(life); }
  bool is_adopted() const { return IsAdopted(life); }
  bool is_gone() const { return life == TableLife::kGone; }
  bool operator==(const WatchedLeaf&) const = default;
};

struct WatchedTable {
  std::string name;  // As SQL.
  bool partitioned = false;
  // The latest. Its table_id is the table's OID. It has the types that users made, as they were
  // then, and no others.
  TableVersion shape;
  Definition definition;  // As the catalog had it when that was last followed.
  std::vector<WatchedLeaf> leaves;
  TableLife life = TableLife::kStreaming;
  // The stream has shown it without a column, so it is backfilled even if the catalog has not.
  bool lost_column = false;

  Oid root() const { return shape.table_id; }
  void Undergo(TableEvent event) { life = Transition(life, event); }
  bool has_gap() const { return HasGap(life); }
};

struct AlteredTable {
  WatchedTable live;  // Its version is the one that the feed had reached when it looked.
  SchemaChange change;
  bool rewrites_key = false;  // For a mirror, any unique one.
  bool restarts = false;
  std::vector<Oid> lost;  // The leaves that the look has missed. Others may be adopted after it.
};

// What a look at the catalog has found. It takes effect at the heartbeat with the content `marker`,
// and so in the same place in a replay.
struct CatalogChanges {
  std::string marker;
  std::vector<Oid> left;
  std::vector<AlteredTable> altered;
  std::vector<WatchedTable> joined;
  TypeFacts types;
};

struct FeedCatalog {
  bool with_stored_generated = false;
  PublicationEdition publication;
  std::set<TablePath> names;  // Those that the targets name, whether or not a table has them.
  // The stream holds no changes of tables that have left, so a relation that is new to the feed is
  // a partition of one of its tables.
  bool streams_only_own = false;
  std::string undecodable;  // Why the server cannot stream past the checkpoint.
  TypeFacts types;
  uint32_t last_version = 0;  // The highest of any table that has left.
  uint32_t last_scan = 0;
  std::string ended_by;  // What the feed could not follow. It stays even if that is undone.
  std::optional<CatalogChanges> pending;
  std::map<Oid, WatchedTable> tables;
};

void PutPosition(const Position& position, SourceState& state);
Result<Position> GetPosition(const SourceState& state);

// All but the tables, which have an entry each, so that one's change costs little.
void PutHead(const FeedCatalog& catalog, SourceState& state);
// Removes the entry of a table that the catalog lacks.
void PutTable(const FeedCatalog& catalog, Oid root, SourceState& state);
Result<FeedCatalog> GetCatalog(const SourceState& state);

// The stream's span, which holds those of the scans.
inline Span NodeSpan() { return {"0/", "00"}; }

}  // namespace tidemark::pg
