#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/monitor.h"
#include "base/spool.h"
#include "base/timestamp.h"
#include "encode/encoder.h"
#include "row/copy_reader.h"
#include "row/message.h"
#include "spec/encoder_options.h"
#include "spec/sink_options.h"

namespace tidemark {

// A row that can never be delivered.
struct Refusal {
  std::string_view packed_row;  // Empty unless FeedOptions::keeps_rows.
  size_t bytes = 0;
  Error reason;  // The cause names the row.
};

using LearnedLimits = std::map<std::string, size_t>;

struct SinkContext {
  SinkOptions options;
  EncoderOptions encoding;  // How the sink's messages are encoded.
  // Room for what the sink has accepted and not yet made durable. The monitors and the directory
  // outlive the sink.
  SpillSpace spill;
  OnTransientError on_stall;
  // Sends a refused row to the dead letters. If this function is empty, such a row stops the feed.
  std::function<Status(const Refusal&, const std::stop_token&)> set_aside;
  // What a sink has found out by failing, for the feed's later attempts. A resume forgets it.
  std::shared_ptr<LearnedLimits> learned = std::make_shared<LearnedLimits>();

  // Sets a row aside, or fails if the feed has no dead letters. On success the sink goes on without
  // the row. Call it inside Emit or Flush, on their thread.
  Status Refuse(const Refusal& refusal, const std::stop_token& stop) const {
    if (set_aside) return set_aside(refusal, stop);
    return WithoutDeadLetters(refusal.reason);
  }
  static Error WithoutDeadLetters(Error reason) {
    reason.kind = ErrorKind::kUnfitRow;
    if (!reason.remedy.empty()) reason.remedy += ", or ";
    reason.remedy += "give the feed dead_letter='URI'; then resume it, and nothing is lost";
    return reason;
  }
};

// One attempt of one feed.
struct SinkRun {
  std::string feed_id;
  uint32_t epoch = 0;  // Saved before any message goes out, and higher than any earlier attempt's.
  std::vector<std::string> topics;  // The topics at the start. Batches report later changes.
  SourceSchema source;
  bool is_durable = false;  // A later attempt will resume from this one's checkpoints.

  EncoderFactory make_encoder;  // Empty for a sink that gets no notices.
};

// Returns the part of a shard's id that all shards of the feed share.
inline std::string FeedOf(const std::string& shard_id) {
  return shard_id.substr(0, shard_id.find('_'));
}

// Gives the resolved message for a topic, by the name that the sink has for it, unescaped.
using ResolvedMessage = std::function<Result<std::string>(std::string_view topic)>;

// The part of a sink that commits each checkpoint with the rows before it, and so takes each row
// exactly once. Nothing that the sink accepts is durable before Commit. No checkpoint comes
// directly after a partial event. The keeper belongs to its sink, and is used by the same thread.
class CheckpointKeeper {
 public:
  // Returns the last checkpoint that was committed, if any. After this call, no earlier attempt can
  // commit another.
  virtual Result<std::optional<std::string>> Recover(const std::string& feed_id,
                                                     const std::stop_token& stop) = 0;
  // An interim commit need not be durable.
  virtual Status Commit(const std::string& checkpoint, Timestamp resolved, bool is_interim,
                        const std::stop_token& stop) = 0;
  // Whether the sink holds so much that a commit should not wait until the next checkpoint is due.
  virtual bool is_full() const = 0;
  // Names the place where the checkpoints are kept, for an error.
  virtual std::string place() const = 0;

 protected:
  ~CheckpointKeeper() = default;
};

// Delivers a feed's messages to one destination, at least once and in order per key. Used by one
// thread. An error or a stop leaves unflushed messages in doubt: discard the sink and replay from
// the checkpoint.
class Sink {
 public:
  virtual ~Sink() = default;  // Does not flush.

  // Names the place that messages go to, without secrets. Equal texts mean the same place.
  virtual std::string Destination() const = 0;

  // Names a place that only one feed may write to, or is empty.
  virtual std::string ExclusiveOutput() const { return ""; }

  // Creates what the topics need. Until this call the sink has changed nothing.
  virtual Status Start(const SinkRun& run, const std::stop_token& stop) = 0;

  // After Start, returns the feed's topics for which the sink can pass on the removal of a whole
  // table, but not that of a partition.
  virtual std::set<std::string> TopicsRemovedWhole() const { return {}; }

  // For a sink that keeps a copy of each table. The reader may outlive the sink.
  virtual std::shared_ptr<CopyReader> MakeCopyReader() const { return nullptr; }

  // Returns false if the sink is sure that no consumer can have seen a row of this attempt.
  virtual bool has_shown_rows() const { return true; }

  // Accepts `batch`, waiting for room. The batch is not yet durable. A sink may keep its bytes.
  virtual Status Emit(MessageBatch batch, const std::stop_token& stop) = 0;

  // For a sink that gathers messages: no further batch is at hand, so it should send what it has.
  // It may wait for a millisecond, and returns whether it wants to be called again.
  virtual bool Hasten() { return false; }

  // On success, everything accepted so far is durable.
  virtual Status Flush(const std::stop_token& stop) = 0;

  // Accepts a resolved message for every partition of every topic. Called after a Flush.
  virtual Status EmitResolved(Timestamp resolved, const ResolvedMessage& message_for,
                              const std::stop_token& stop) = 0;

  // Tells the sink that, by the saved checkpoint, no later row is older than `bound`. Called when
  // the sink is flushed.
  virtual void SetLowerBound(Timestamp /*bound*/) {}

  // These two choose the feed's CommitProtocol. With commits_at_flush, rows go in transactions
  // whose only purpose is to fence the feed's earlier owners, and each Flush commits one.
  virtual bool commits_at_flush() const { return false; }
  virtual CheckpointKeeper* keeper() { return nullptr; }
};

// Returns a message's key for use in an error. The key is taken from `packed_row` if there is one,
// since an Avro key is not text.
std::string KeyLabel(std::string_view key, std::string_view packed_row);

}  // namespace tidemark
