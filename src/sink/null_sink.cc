#include "sink/null_sink.h"

#include "base/log.h"

namespace tidemark {
namespace {

class NullSink final : public Sink {
 public:
  ~NullSink() override {
    if (count_ > 0) LogInfo("null:// has discarded {} rows", count_);
  }

  std::string Destination() const override { return "null://"; }
  Status Start(const SinkRun& /*run*/, const std::stop_token& /*stop*/) override { return {}; }
  Status Emit(MessageBatch batch, const std::stop_token& /*stop*/) override {
    count_ += batch.messages.size();
    return {};
  }
  Status Flush(const std::stop_token& /*stop*/) override { return {}; }
  Status EmitResolved(Timestamp /*resolved*/, const ResolvedMessage& /*message_for*/,
                      const std::stop_token& /*stop*/) override {
    return {};
  }

 private:
  size_t count_ = 0;
};

}  // namespace

Result<std::unique_ptr<Sink>> OpenNullSink(const Uri& uri, const SinkContext& /*context*/,
                                           const std::stop_token& /*stop*/) {
  TM_TRY(uri.CheckParameters({}));
  return std::make_unique<NullSink>();
}

}  // namespace tidemark
