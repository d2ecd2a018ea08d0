#pragma once

#include <memory>
#include <optional>

#include "source/postgres/stream/bulk_reader.h"
#include "source/postgres/stream/replication.h"

namespace tidemark::pg {

// Yields the slot's pgoutput messages: from its replication stream, or from a bulk reader while the
// stream is far behind. It switches between the two only after a commit. For one thread. If the
// bulk reader fails, the stream takes over.
class LogStream {
 public:
  // Only Start and Next run queries on `catalog`. The arguments must outlive this object.
  LogStream(const Config& config, Connection& catalog, Confirmation& confirmation)
      : config_(config), catalog_(catalog), confirmation_(confirmation) {}

  Status Start(Connection replication, Lsn from);

  // These four work as in ReplicationStream.
  Result<std::optional<std::string_view>> Next();
  Lsn message_lsn() const { return message_lsn_; }
  Status Await(Duration timeout);
  void NoteCommitTime(int64_t commit_nanos);

  // Notes that the last message was a commit that ends at `end`.
  void NoteCommit(Lsn end) {
    position_ = end;
    is_after_commit_ = true;
  }

 private:
  Status ChoosePath();
  Status HandBack(const Status& outcome);
  Status Restart();

  const Config& config_;
  Connection& catalog_;
  Confirmation& confirmation_;
  // Stays open, unread, while the bulk reader runs, to hold the slot and to confirm checkpoints.
  std::unique_ptr<ReplicationStream> stream_;
  std::unique_ptr<BulkReader> bulk_;
  Lsn message_lsn_;
  Lsn position_;
  bool is_after_commit_ = false;
  Lsn stream_position_;  // Where the stream stood when it was last read.
  Lsn sample_start_;
  uint64_t sample_messages_ = 0;
  Instant next_try_;
};

}  // namespace tidemark::pg
