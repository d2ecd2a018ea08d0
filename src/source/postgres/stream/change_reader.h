#pragma once

#include <optional>
#include <string>
#include <vector>

#include "source/piece_merger.h"
#include "source/postgres/catalog/watch.h"
#include "source/postgres/stream/clock.h"
#include "source/postgres/stream/log_stream.h"
#include "source/postgres/stream/relation_binder.h"
#include "source/postgres/stream/toast.h"
#include "source/transaction.h"

namespace tidemark::pg {

// Turns the stream's transactions into events: stamped, merged, complete, and with the position
// that follows them. It resolves nothing by itself.
//
// For one thread. What the constructor takes by reference must outlive the reader. After an error,
// Drain can still pass on the transactions that came before.
class ChangeReader {
 public:
  enum class Outcome : uint8_t {
    kCommitted,
    kIdle,   // No transaction has begun by the deadline.
    kAtEnd,  // The next transaction is at or after end_time. The reader is done.
  };

  struct Parts {
    const Config& config;
    Connection& catalog;
    TableSet& tables;
    LogStream& stream;
    Heartbeat& heartbeat;
    CatalogWatch& watch;
    PieceMerger& pieces;
    OwedKeys& owed;
    EventWriter& out;
  };

  ChangeReader(const Parts& parts, Position from);

  // Reads the next transaction. Its rows are held back to fill a batch only while more messages
  // have already arrived.
  Result<Outcome> ReadTransaction(Instant deadline);

  // These three may be called only between transactions. Announce passes on the rows that are held
  // back, then `progress` with the changes to the feed's tables.
  Status Announce(Progress progress);
  // Like Announce, with rows that do not come from the stream.
  Status Insert(Event event);
  // Announces a resolved timestamp, unless a row before it turns out to leave its key owed.
  Status Resolve(Timestamp timestamp);

  // Passes on the whole transactions that are held back, without waiting for the proof of any
  // fetched value, and then `progress`. May be called after an error too.
  Status Drain(Progress progress = {});
  // Whether many rows wait for such a proof.
  bool is_holding_much() const { return fetcher_.held_bytes() >= 4 * kBatchBytes; }

  // The number of this attempt's last heartbeat that the stream has passed, or zero.
  uint64_t last_heartbeat() const { return fetcher_.passed(); }
  Lsn lsn() const { return position_.lsn; }
  // The clock as of the last commit.
  Timestamp clock() const { return position_.clock; }
  // The time of the schema change at which schema_change_policy='stop' has stopped the reader.
  std::optional<Timestamp> schema_stop() const { return schema_stop_; }

  // The content of the last transaction if it was a heartbeat, and otherwise empty.
  const std::string& heartbeat() const { return heartbeat_; }

 private:
  Result<std::optional<std::string_view>> NextMessage(Instant deadline);
  Status OnChange(const Change& change, Timestamp timestamp);
  Status OnTruncate(const Truncate& truncate);
  Status OnHeartbeat(std::string_view content);
  Status OnNewShape(const Row& notice);
  Status AddNotice(Row notice, Oid tag = 0, bool stands_for_drop = false);
  Error StopAtSchemaChange(const std::string& topic);
  Status OnCommit(const Commit& commit);
  Result<uint64_t> CountSentRows();
  void Count(std::string_view packed, SentRows& rows);
  Status RefuseUnavailable();
  Status Flush(Progress progress = {}, bool needs_no_owed_key = false);

  const Config& config_;
  LogStream& stream_;
  TableSet& tables_;
  CatalogWatch& watch_;
  Heartbeat& heartbeats_;
  PieceMerger& pieces_;
  const std::stop_token stop_;

  PgoutputDecoder decoder_;
  CommitClock clock_;
  Begin open_;
  bool is_open_ = false;
  RelationBinder binder_;
  const Notify on_new_shape_;
  std::optional<Timestamp> schema_stop_;
  std::string heartbeat_;
  TransactionMerger merger_;
  RowReader row_reader_;
  std::vector<Cell> new_cells_;
  std::vector<Cell> old_cells_;

  // What is not yet passed on.
  RowBatch rows_;
  SourceState state_;
  Position position_;
  bool position_moved_ = false;
  bool is_partial_ = false;  // The last of `rows_` does not end its transaction.
  bool needs_fetch_ = false;
  std::optional<UnseenRange> unseen_;  // As it was last passed on.
  ToastFetcher fetcher_;
};

}  // namespace tidemark::pg
