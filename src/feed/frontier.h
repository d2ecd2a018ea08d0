#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "encode/encoder.h"
#include "feed/aggregator.h"
#include "feed/commit_protocol.h"
#include "feed/resolved_sender.h"
#include "feed/span_frontier.h"
#include "sink/sink.h"
#include "source/source.h"

namespace tidemark {

// Makes a checkpoint durable before it returns.
using SaveCheckpoint = std::function<Status(const Checkpoint&)>;

// Hands events to the sink, and turns their progress into checkpoints and resolved messages. For
// one thread; it reads no clock and starts no thread. After an error, discard it and the sink.
class Frontier {
 public:
  Frontier(const FeedOptions& options, Checkpoint from, Source& source,
           std::unique_ptr<Encoder> encoder, Sink& sink, SaveCheckpoint save);

  // Events come in the order that the source pushed them.
  Status Deliver(EncodedEvent event, Instant now, const std::stop_token& stop);

  // When Tick next has work, if no event comes first.
  Instant due() const {
    return std::max(std::min(due_, flush_due_), no_checkpoint_before_.value_or(Instant::min()));
  }
  Status Tick(Instant now, const std::stop_token& stop);

  // Call this as soon as Deliver or Tick has returned. After a checkpoint, rows get as much time as
  // the checkpoint took. Otherwise a sink that is slower than the interval would get a checkpoint
  // for each event.
  void NoteReturn(Instant now);

  // Whether a checkpoint now would cover all that is delivered, in every span.
  bool is_settled() const;

  // Saves what is delivered. With `is_final`, for a feed that will never go on, it also sends the
  // last resolved message, however soon after the previous one.
  Status Close(bool is_final, const std::stop_token& stop);

 private:
  void Schedule(const Progress& progress, Instant now);
  void ScheduleBy(Instant time);
  Status Advance(bool is_final, const std::stop_token& stop);
  Status CommitInterim(const std::stop_token& stop);
  void SetSinkLowerBound();

  const FeedOptions options_;
  const std::unique_ptr<Encoder> encoder_;
  Source& source_;
  Sink& sink_;
  const std::unique_ptr<CommitProtocol> protocol_;
  const SaveCheckpoint save_;

  SpanFrontier spans_;
  Checkpoint checkpoint_;  // Its start and source state run ahead of what is saved.
  Instant due_ = Instant::max();
  // When to flush rows that consumers cannot see before a flush.
  Instant flush_due_ = Instant::max();
  std::optional<Instant> no_checkpoint_before_;  // See CommitProtocol::Demands.
  bool is_partial_ = false;                      // The last event's Progress::is_partial.
  bool expects_more_ = false;
  Timestamp newest_;  // The highest of the events' oldest rows.
  std::optional<Instant> last_checkpoint_;
  // No checkpoint is scheduled before this time. Unset from a checkpoint until NoteReturn.
  std::optional<Instant> rest_until_ = Instant::min();
  ResolvedSender resolved_;
};

}  // namespace tidemark
