#include "sink/callback_sink.h"

#include <mutex>

namespace tidemark {
namespace {

class Callbacks final : public Sink {
 public:
  Callbacks(MessageReader reader, std::shared_ptr<std::mutex> mutex)
      : reader_(std::move(reader)), mutex_(std::move(mutex)) {}

  std::string Destination() const override { return "a client"; }
  Status Start(const SinkRun& run, const std::stop_token& /*stop*/) override {
    first_topic_ = run.topics.empty() ? "resolved" : run.topics.front();
    return {};
  }

  Status Emit(MessageBatch batch, const std::stop_token& /*stop*/) override {
    const std::lock_guard lock(*mutex_);
    for (const Message& message : batch.messages) {
      TM_TRY(reader_.take(message.table->topic, batch.Key(message), batch.Value(message)));
    }
    return reader_.flush();
  }

  Status Flush(const std::stop_token& /*stop*/) override { return {}; }

  Status EmitResolved(Timestamp /*resolved*/, const ResolvedMessage& message_for,
                      const std::stop_token& /*stop*/) override {
    TM_ASSIGN(const std::string message, message_for(first_topic_));
    const std::lock_guard lock(*mutex_);
    TM_TRY(reader_.take("", "", message));
    return reader_.flush();
  }

 private:
  const MessageReader reader_;
  const std::shared_ptr<std::mutex> mutex_;  // Shared by the sinks of all shards.
  std::string first_topic_;
};

}  // namespace

std::function<OpenSink> CallbackOpener(MessageReader reader) {
  return [reader = std::move(reader),
          mutex = std::make_shared<std::mutex>()](auto&&...) -> Result<std::unique_ptr<Sink>> {
    return std::make_unique<Callbacks>(reader, mutex);
  };
}

}  // namespace tidemark
