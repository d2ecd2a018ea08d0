#pragma once

#include "feed/aggregator.h"
#include "feed/meter.h"
#include "sink/sink.h"

namespace tidemark {

// Wraps a started sink, and tells a meter what the sink takes and how long the feed waits for it.
// After an error, the meter stays at Stage::kSink. For one thread. The sink and the meter must
// outlive the wrapper.
class MeteredSink final : public Sink, private CheckpointKeeper {
 public:
  MeteredSink(Sink& sink, FeedMeter& meter, const FeedOptions& options)
      : sink_(sink),
        meter_(meter),
        takes_rows_(options.sink_takes_rows),
        is_text_(options.has_text_messages) {}

  // Counts the event's messages. Call this before the event's Emit.
  void Count(const EncodedEvent& event);

  std::string Destination() const override { return sink_.Destination(); }
  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    return sink_.Start(run, stop);
  }
  Status Emit(MessageBatch batch, const std::stop_token& stop) override;
  bool Hasten() override { return sink_.Hasten(); }
  Status Flush(const std::stop_token& stop) override;
  Status EmitResolved(Timestamp resolved, const ResolvedMessage& message_for,
                      const std::stop_token& stop) override;
  void SetLowerBound(Timestamp bound) override { sink_.SetLowerBound(bound); }
  bool commits_at_flush() const override { return sink_.commits_at_flush(); }
  CheckpointKeeper* keeper() override { return sink_.keeper() != nullptr ? this : nullptr; }

 private:
  Result<std::optional<std::string>> Recover(const std::string& feed_id,
                                             const std::stop_token& stop) override {
    return sink_.keeper()->Recover(feed_id, stop);
  }
  Status Commit(const std::string& checkpoint, Timestamp resolved, bool is_interim,
                const std::stop_token& stop) override;
  bool is_full() const override { return sink_.keeper()->is_full(); }
  std::string place() const override { return sink_.keeper()->place(); }

  template <typename Call>
  Status Await(Call call);
  // Adds the batch to `unflushed_`, and returns the number of its messages or rows.
  uint64_t CountByTable(const MessageBatch& batch);
  void Sample(const MessageBatch& batch);

  Sink& sink_;
  FeedMeter& meter_;
  const bool takes_rows_;
  const bool is_text_;
  Instant sample_due_;
  MessagesByTable unflushed_;
};

}  // namespace tidemark
