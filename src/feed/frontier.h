#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "encode/encoder.h"
#include "feed/aggregator.h"
#include "feed/span_frontier.h"
#include "sink/sink.h"
#include "source/source.h"

namespace tidemark {

// Makes a checkpoint durable before it returns. An interim one only ends the transaction of a sink
// that keeps checkpoints, so nothing may rest on it.
using SaveCheckpoint =
    std::function<Status(const Checkpoint&, bool is_interim, const std::stop_token&)>;

// Hands events to the sink, and turns their progress into checkpoints and resolved messages. It
// reads no clock and starts no thread. After an error, discard it and the sink.
class Frontier {
 public:
  Frontier(const Options& options, Checkpoint from, Source& source,
           std::unique_ptr<Encoder> encoder, Sink& sink, SaveCheckpoint save);

  // Events come in the order that the source pushed them.
  Status Deliver(const EncodedEvent& event, Instant now, const std::stop_token& stop);

  // When Tick next has work, if no event comes first.
  Instant due() const { return is_held_ ? Instant::max() : std::min(due_, flush_due_); }
  Status Tick(Instant now, const std::stop_token& stop);

  // Call it as soon as Deliver or Tick has returned. A checkpoint is followed by as much time for
  // rows as it took, or a sink that is slower than the interval would get one for each event.
  void NoteReturn(Instant now);

  // Whether a checkpoint now would cover all that is delivered, in every span.
  bool is_settled() const;

  // Saves what is delivered. A feed that will never go on also gets its last resolved message,
  // however near that is to the one before.
  Status Close(bool is_final, const std::stop_token& stop);

 private:
  void Schedule(const Progress& progress, Instant now);
  void ScheduleBy(Instant time);
  Status Advance(bool always_resolve, const std::stop_token& stop);
  Status Resolve(bool always, const std::stop_token& stop);
  Status CommitInterim(const std::stop_token& stop);
  void SetSinkLowerBound();

  const Duration interval_;
  const Duration commit_interval_;
  const std::optional<Duration> resolved_interval_;
  const bool is_scan_alone_;
  const bool reads_one_snapshot_;  // Into files.
  const bool commits_at_flush_;
  const std::unique_ptr<Encoder> encoder_;
  Source& source_;
  Sink& sink_;
  const SaveCheckpoint save_;

  SpanFrontier spans_;
  Checkpoint checkpoint_;  // Its start and source state run ahead of what is saved.
  Instant due_ = Instant::max();
  Instant flush_due_ = Instant::max();  // For rows that no consumer sees until then.
  bool is_held_ = false;     // The sink would commit half of something with a checkpoint.
  bool is_partial_ = false;  // The last event was.
  Timestamp newest_;         // The highest of the events' oldest rows.
  std::optional<Instant> last_checkpoint_;
  std::optional<Instant> rest_until_ =
      Instant::min();  // Unset between a checkpoint and its return.
  Timestamp last_resolved_;
};

}  // namespace tidemark
