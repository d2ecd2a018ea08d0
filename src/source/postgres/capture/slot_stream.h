#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/huge_values.h"
#include "source/postgres/capture/bulk_reader.h"
#include "source/postgres/capture/replication.h"

namespace tidemark::pg {

// Yields the slot's pgoutput messages: from its replication stream, or from a bulk reader while the
// stream is far behind. It switches between the two only after a commit. For one thread. If the
// bulk reader fails, the stream takes over.
class SlotStream {
 public:
  // Only Start and Next run queries on `catalog`. `space` is for reading in bulk, which is done
  // only while `allows_bulk` says so. The references must outlive this object.
  SlotStream(const Access& access, Connection& catalog, Confirmation& confirmation,
             const SpillSpace& space, std::function<bool()> allows_bulk)
      : access_(access),
        catalog_(catalog),
        confirmation_(confirmation),
        space_(space),
        allows_bulk_(std::move(allows_bulk)) {}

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

  const Access& access_;
  Connection& catalog_;
  Confirmation& confirmation_;
  const SpillSpace space_;
  const std::function<bool()> allows_bulk_;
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
  HugeValues huge_values_;
};

}  // namespace tidemark::pg
