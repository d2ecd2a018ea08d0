#pragma once

#include <optional>
#include <string>
#include <vector>

#include "source/batch_writer.h"
#include "source/deferred_keys.h"
#include "source/piece_merger.h"
#include "source/postgres/capture/heartbeat.h"
#include "source/postgres/catalog/watch.h"
#include "source/postgres/stream/filler.h"
#include "source/postgres/stream/held_changes.h"
#include "source/postgres/stream/relation_binder.h"
#include "source/transaction.h"

namespace tidemark::pg {

// Turns the log's transactions into events: merged, complete, and with the position
// that follows them. It resolves nothing by itself.
//
// For one thread. What the constructor takes by reference must outlive the reader. After an error,
// Drain can still pass on the transactions that came before.
class ChangeReader {
 public:
  enum class Outcome : uint8_t {
    kCommitted,
    kLook,   // The log has a look at the catalog after the last transaction.
    kIdle,   // No transaction has begun by the deadline.
    kAtEnd,  // The next transaction is at or after end_time. The reader is done.
  };

  struct Parts {
    const Config& config;
    TableSet& tables;
    FeedLog& log;
    const Heartbeat& heartbeat;
    CatalogView& view;
    CatalogWatch& watch;
    PieceMerger& pieces;
    OwedKeys& owed;
    EventWriter& out;
  };

  ChangeReader(const Parts& parts, Position from, std::optional<SeenByScan> seen);

  // Takes the notes that stand at the start. Call this first.
  Status Load();

  // Reads the next transaction. Its rows are held back to fill a batch only while more messages
  // have already arrived.
  Result<Outcome> ReadTransaction(Instant deadline);

  // Reads up to the next look, and passes by the transactions. Only Announce may follow.
  Status SkipToLook();
  // While it wants none, the reader does not wake for a heartbeat, and learns of it from a look.
  void WantHeartbeats(bool wants);

  // These may be called only between transactions. Announce passes on the rows that are held
  // back, then `progress` with the changes to the feed's tables.
  Status Announce(Progress progress);
  // Like Announce, with rows that do not come from the stream.
  Status Insert(Event event);
  // May be called after an error too.
  Status Drain(Progress progress = {}) { return Flush(std::move(progress)); }

  HeldChanges& held() { return held_; }

  // The number of the capture's last heartbeat that the reader is known to have passed, or zero.
  uint64_t last_heartbeat() const { return last_heartbeat_; }
  // Whether transactions may still come that the first scan has sent already.
  bool is_before_scan() const { return seen_.has_value(); }
  const Position& position() const { return position_; }
  Lsn lsn() const { return position_.lsn; }
  // The clock as of the last commit.
  Timestamp clock() const { return position_.clock; }
  // The time of the schema change at which schema_change_policy='stop' has stopped the reader.
  std::optional<Timestamp> schema_stop() const { return schema_stop_; }

 private:
  Result<const changelog::Record*> NextRecord(Instant deadline);
  Status OnBegin(std::string_view bytes);
  Status OnData(std::string_view bytes);
  Status OnNote(const changelog::Record& note);
  void WantTables();
  bool Predates(Oid leaf) const;
  Status OnChange(const Change& change);
  Status KeepKeyless(Row change, Oid relation);
  LogPlace NextPlace(const TableVersion& table);
  Status SettleKeys(Oid root);
  Status OnTruncate(const Truncate& truncate);
  Status OnHeartbeat(std::string_view content);
  Status OnNewShape(const Row& notice);
  Status AddNotice(Row notice, Oid tag = 0, bool stands_for_drop = false);
  Status AddNoticeByPartition(Row notice, Oid tag);
  Error StopAtSchemaChange(const std::string& topic);
  Status OnCommit(const changelog::Mark& end);
  Status ForEachRow(Lsn end, const TransactionMerger::Visit& visit);
  Status AppendRows(Lsn end);
  Result<uint64_t> CountSentRows(Lsn end);
  void Count(std::string_view packed, SentRows& rows);
  Status RefuseUnavailable();
  Status Flush(Progress progress = {});
  Status Push(Event event);

  const Config& config_;
  TableSet& tables_;
  FeedLog& log_;
  const Heartbeat& heartbeats_;
  CatalogView& view_;
  CatalogWatch& watch_;
  PieceMerger& pieces_;
  OwedKeys& owed_;
  EventWriter& out_;
  const std::stop_token stop_;
  std::optional<uint64_t> wanted_generation_;  // Of the tables that the log's reader wants.
  Lsn last_added_at_;
  std::optional<SeenByScan> seen_;
  uint64_t last_heartbeat_ = 0;
  bool has_look_ = false;  // A look has come, and ReadTransaction has not said so yet.

  PgoutputDecoder decoder_;
  Begin open_;
  Timestamp timestamp_;  // The open transaction's.
  uint64_t message_lsn_ = 0;
  bool is_open_ = false;
  bool is_in_scan_ = false;  // The first scan has sent the open transaction's rows.
  bool needs_fill_ = false;
  Filler filler_;
  RelationBinder binder_;
  const Notify on_new_shape_;
  std::optional<Timestamp> schema_stop_;
  std::string heartbeat_;
  uint32_t seq_ = 0;  // Of the open transaction's next change.
  TransactionMerger merger_;
  DeferredKeys deferred_;
  const DeferredKeys::Visit merge_;
  HeldChanges held_;
  RowReader row_reader_;
  std::vector<Cell> new_cells_;
  std::vector<Cell> old_cells_;

  // What is not yet passed on.
  RowBatch rows_;
  SourceState state_;
  Position position_;
  bool position_moved_ = false;
  bool is_split_ = false;              // Some rows of the open transaction have been passed on.
  bool has_promised_more_ = false;     // See Progress::has_more.
  bool is_partial_ = false;            // The last of `rows_` does not end its transaction.
  std::optional<UnseenRange> unseen_;  // As it was last passed on.
};

}  // namespace tidemark::pg
