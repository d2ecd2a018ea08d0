#pragma once

#include <string>
#include <vector>

#include "pg/connection.h"
#include "source/postgres/lsn.h"
#include "source/postgres/publication.h"
#include "source/source.h"

// What the PostgreSQL source keeps in a checkpoint. The state file's version covers it.
namespace tidemark::pg {

// The end of the last transaction that is delivered, and the clock there.
struct Position {
  Lsn lsn;
  Timestamp clock;
};

struct WatchedLeaf {
  Oid oid = 0;
  std::string name;
  Oid membership = 0;      // See Membership.
  std::string attachment;  // See RelationInfo.
  bool needs_scan = false;
  // A new partition, before its first scan. The stream may still hold changes from before it
  // belonged to its table, and no consumer has any of its rows, so its changes are passed by.
  bool joining = false;
};

struct WatchedTable {
  std::string name;
  std::vector<std::string> path;  // Its database, schema and name, as it joined the feed.
  bool partitioned = false;
  std::vector<std::string> key_attnums;
  TableVersion shape;  // The latest. Its table_id is the table's OID; its types are not saved.
  std::vector<WatchedLeaf> leaves;
};

struct FeedCatalog {
  bool with_stored_generated = false;
  PublicationEdition publication;
  std::vector<WatchedTable> tables;
  std::string ended_by;    // What the feed could not follow. It stays even if that is undone.
  Oid ended_by_table = 0;  // If it was one table, without which the feed can go on.
};

void PutPosition(const Position& position, SourceState& state);
Result<Position> GetPosition(const SourceState& state);
void PutCatalog(const FeedCatalog& catalog, SourceState& state);
Result<FeedCatalog> GetCatalog(const SourceState& state);

// The stream's span, which holds those of the scans.
inline Span NodeSpan() { return {"0/", "00"}; }

}  // namespace tidemark::pg
