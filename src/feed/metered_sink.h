#pragma once

#include "feed/aggregator.h"
#include "feed/meter.h"
#include "sink/sink.h"

namespace tidemark {

// Tells a meter what a started sink takes, and how long it is waited for. After an error, the meter
// stays at the sink.
class MeteredSink final : public Sink {
 public:
  MeteredSink(Sink& sink, FeedMeter& meter, const Options& options)
      : sink_(sink),
        meter_(meter),
        takes_rows_(options.sink == SinkClass::kMirror),
        is_text_(!takes_rows_ && options.format != Format::kAvro) {}

  // Before the event's Emit.
  void Count(const EncodedEvent& event);

  std::string Destination() const override { return sink_.Destination(); }
  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    return sink_.Start(run, stop);
  }
  Status Emit(const MessageBatch& batch, const std::stop_token& stop) override;
  Status Flush(const std::stop_token& stop) override;
  Status EmitResolved(Timestamp resolved, const ResolvedMessage& message_for,
                      const std::stop_token& stop) override;
  void SetLowerBound(Timestamp bound) override { sink_.SetLowerBound(bound); }
  CheckpointKeeper* keeper() override { return sink_.keeper(); }

 private:
  template <typename Call>
  Status Await(Call call);
  void Sample(const MessageBatch& batch);

  Sink& sink_;
  FeedMeter& meter_;
  const bool takes_rows_;
  const bool is_text_;
  Instant sample_due_;
};

}  // namespace tidemark
