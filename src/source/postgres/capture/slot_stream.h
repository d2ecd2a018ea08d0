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
// bulk reader fails, or proves slower, the stream takes over.
//
// A restarted stream is silent while the server rereads its log, which can take many seconds. The
// bulk reader's tail bridges that time, and the stream then skips what the tail has yielded.
class SlotStream {
 public:
  // Only Start and Next run queries on `catalog`. `space` is for reading in bulk, with
  // as many workers as `bulk_workers` says, which may be none. The references must outlive this
  // object.
  SlotStream(const Access& access, Connection& catalog, Confirmation& confirmation,
             const SpillSpace& space, std::function<size_t()> bulk_workers)
      : access_(access),
        catalog_(catalog),
        confirmation_(confirmation),
        space_(space),
        bulk_workers_(std::move(bulk_workers)) {}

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
  static constexpr Duration kFirstPause = std::chrono::seconds(5);

  Result<std::optional<std::string_view>> NextOfStream();
  bool IsRepeat(std::string_view message);
  Status Bridge();
  std::optional<Pace> TakeSample();
  Status ChoosePath();
  Status HandBack(const BulkReader::Outcome& outcome);
  Status Restart();

  const Access& access_;
  Connection& catalog_;
  Confirmation& confirmation_;
  const SpillSpace space_;
  const std::function<size_t()> bulk_workers_;
  // Stays open, unread, while the bulk reader runs, to hold the slot and to confirm checkpoints.
  std::unique_ptr<ReplicationStream> stream_;
  std::unique_ptr<BulkReader> bulk_;
  Lsn message_lsn_;
  Lsn position_;
  bool is_after_commit_ = false;
  bool is_bridging_ = false;
  bool may_repeat_ = false;  // The stream has yet to pass `position_`.
  Lsn stream_position_;      // Where the stream stood when it was last read.
  // The stream's pace since the last sample, or since its first commit.
  Pace sample_;
  std::optional<Lsn> sample_start_;
  Instant sample_began_;
  int64_t sample_sent_nanos_ = 0;  // The same by the server's clock.
  Duration pause_after_slower_ = kFirstPause;
  Instant next_try_;
  HugeValues huge_values_;
};

}  // namespace tidemark::pg
