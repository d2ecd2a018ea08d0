#pragma once

#include <memory>
#include <optional>

#include "source/postgres/stream/bulk_reader.h"
#include "source/postgres/stream/replication.h"

namespace tidemark::pg {

// The slot's pgoutput messages: from its replication stream, or in bulk while that is far behind.
// It changes between the two only after a commit.
class LogStream {
 public:
  // It uses `catalog` only inside Next.
  LogStream(const Config& config, Connection& catalog, Confirmation& confirmation)
      : config_(config), catalog_(catalog), confirmation_(confirmation) {}

  Status Start(Connection replication, Lsn from);

  // As in ReplicationStream.
  Result<std::optional<std::string_view>> Next();
  Lsn message_lsn() const { return message_lsn_; }
  Status Await(Duration timeout);
  void NoteCommitTime(int64_t commit_nanos);

  // The last message was a commit that ends at `end`.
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
  // It stays during a drain, unread, to hold the slot and to confirm checkpoints.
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
