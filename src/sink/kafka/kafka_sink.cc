#include "sink/kafka/kafka_sink.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"
#include "sink/kafka/topics.h"

namespace tidemark {
namespace kafka {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPartitionRefresh = 10s;
constexpr Duration kStallWarning = 10s;
constexpr size_t kFramingBytesMax = 100;  // Of a batch that holds one message.
constexpr size_t kQueueEntryBytes = 256;  // What librdkafka keeps beside a key and a value.
constexpr size_t kReservationStepBytes = 64 * kKiB;
constexpr size_t kProtocolBytesMax = 1'000'000'000;

Error TooLarge(std::string_view topic, std::string_view key, size_t bytes) {
  return {fmt::format("the message for key {} has {} bytes, more than the Kafka topic {} takes",
                      Abbreviate(key, 200), bytes, topic),
          "raise the topic's max.message.bytes, then resume the feed; nothing is lost"};
}

Error DeliveryError(rd_kafka_resp_err_t code, std::string_view topic, std::string_view key,
                    size_t bytes) {
  if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) return TooLarge(topic, key, bytes);
  const bool lasting = code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
                       code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED ||
                       code == RD_KAFKA_RESP_ERR_INVALID_RECORD ||
                       code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
  return {fmt::format("Kafka did not take {} on topic {}: {}",
                      key.empty() ? "a resolved message" : "key " + Abbreviate(key, 200), topic,
                      rd_kafka_err2str(code)),
          "check the topic and this user's rights; a compacted topic takes no resolved messages, "
          "since they have no key",
          lasting ? Retry::kAfterRemedy : Retry::kWithBackoff};
}

class KafkaSink final : public Sink {
 public:
  KafkaSink(Config config, const SinkContext& context, std::unique_ptr<Client> client,
            std::string cluster_id)
      : config_(std::move(config)),
        cluster_id_(std::move(cluster_id)),
        on_stall_(context.on_stall),
        memory_(*context.memory),
        client_(std::move(client)) {}

  std::string Destination() const override {
    return fmt::format("Kafka cluster {} with topic_prefix='{}' and topic_name='{}'", cluster_id_,
                       config_.topic_prefix, config_.topic_name);
  }

  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    std::set<std::string> names;
    for (const std::string& topic : run.topics) names.insert(config_.TopicFor(topic));
    if (config_.topic_name.empty() && names.size() < run.topics.size()) {
      return Error{"two tables get the same Kafka topic once names are cut to 249 bytes",
                   "shorten topic_prefix, or give the tables separate feeds"};
    }
    TM_ASSIGN(const auto found, EnsureTopics(*client_, names, stop));

    // librdkafka never splits a batch that a broker finds too large, so it must know the limit
    // before it is created.
    Properties properties = config_.properties;
    size_t batch_bytes = ParseNumber<size_t>(properties["batch.size"]).value_or(kMiB);
    for (const auto& [name, info] : found) {
      batch_bytes = std::min(batch_bytes, info.batch_bytes_max * 9 / 10 + 1);
    }
    properties["batch.size"] = std::to_string(batch_bytes);
    properties.emplace("message.max.bytes", std::to_string(kProtocolBytesMax));
    TM_ASSIGN(client_, Client::Create(properties, [this](const rd_kafka_message_t& message) {
                queued_bytes_ -= kQueueEntryBytes + message.key_len + message.len;
                if (message.err != 0) NoteFailure(message);
              }));
    for (const auto& [name, info] : found) {
      TM_ASSIGN(TopicHandle handle, client_->OpenTopic(name));
      topics_.emplace(name, Topic{name, info, std::move(handle)});
    }
    TM_TRY(client_->FetchTopics(kAnswerTimeout, stop));  // Connects now, not at the next timer.
    refresh_due_ = MonotonicNow() + kPartitionRefresh;
    return {};
  }

  Status Emit(const MessageBatch& batch, const std::stop_token& stop) override {
    for (const Message& message : batch.messages) {
      const Topic*& topic = topic_by_table_[message.table];
      if (topic == nullptr) topic = &topics_.at(config_.TopicFor(message.table->topic));
      const size_t bytes = message.key_size + message.value_size;
      if (bytes + kFramingBytesMax > topic->info.batch_bytes_max && !config_.may_try_oversized()) {
        TM_TRY(Flush(stop));
        return TooLarge(topic->name, batch.Key(message), bytes);
      }
      TM_TRY(
          Produce(*topic, RD_KAFKA_PARTITION_UA, batch.Key(message), batch.Value(message), stop));
    }
    client_->Poll(0);
    memory_.Resize(queued_bytes_);
    return CheckDeliveries();
  }

  Status Flush(const std::stop_token& stop) override {
    Instant warning_due = MonotonicNow() + kStallWarning;
    while (rd_kafka_flush(client_->handle(), 100) != 0) TM_TRY(KeepWaiting(warning_due, stop));
    client_->TakeProblem();
    memory_.Resize(queued_bytes_);
    return CheckDeliveries();  // A flush also succeeds when deliveries have failed.
  }

  Status EmitResolved(Timestamp /*resolved*/, std::string_view message,
                      const std::stop_token& stop) override {
    if (MonotonicNow() >= refresh_due_) RefreshPartitions(stop);
    for (const auto& [name, topic] : topics_) {
      for (int partition = 0; partition < topic.info.partitions; ++partition) {
        TM_TRY(Produce(topic, partition, {}, message, stop));
      }
    }
    return {};
  }

 private:
  struct Topic {
    std::string name;
    TopicInfo info;
    TopicHandle handle;
  };

  // An empty key or value goes as null.
  Status Produce(const Topic& topic, int partition, std::string_view key, std::string_view value,
                 const std::stop_token& stop) {
    const size_t bytes = kQueueEntryBytes + key.size() + value.size();
    if (queued_bytes_ + bytes > memory_.bytes()) TM_TRY(Reserve(bytes, stop));
    std::optional<Instant> warning_due;
    while (rd_kafka_produce(topic.handle.get(), partition, RD_KAFKA_MSG_F_COPY,
                            value.empty() ? nullptr : const_cast<char*>(value.data()), value.size(),
                            key.empty() ? nullptr : key.data(), key.size(), nullptr) != 0) {
      rd_kafka_resp_err_t code = rd_kafka_last_error();
      if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL && rd_kafka_outq_len(client_->handle()) == 0) {
        code = RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;  // Larger than the whole queue.
      }
      client_->Poll(100);
      if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL) {
        TM_TRY(CheckDeliveries());
        return DeliveryError(code, topic.name, key, key.size() + value.size());
      }
      if (!warning_due) warning_due = MonotonicNow() + kStallWarning;
      TM_TRY(KeepWaiting(*warning_due, stop));
    }
    queued_bytes_ += bytes;
    return {};
  }

  // Waits for deliveries to make room. A message of any size passes alone.
  Status Reserve(size_t bytes, const std::stop_token& stop) {
    Instant warning_due = MonotonicNow() + kStallWarning;
    while (queued_bytes_ > 0) {
      if (memory_.TryResize(queued_bytes_ + bytes + kReservationStepBytes)) return {};
      // A linger that the user has set must not hold up a full queue.
      const bool is_stuck = rd_kafka_poll(client_->handle(), 10) == 0;
      if (is_stuck) rd_kafka_flush(client_->handle(), 10);
      TM_TRY(KeepWaiting(warning_due, stop));
    }
    memory_.Resize(bytes);
    return {};
  }

  Status KeepWaiting(Instant& warning_due, const std::stop_token& stop) {
    TM_TRY(CheckDeliveries());
    if (stop.stop_requested()) return Stopped();
    if (MonotonicNow() >= warning_due) {
      warning_due = MonotonicNow() + kStallWarning;
      const std::string problem = client_->TakeProblem();
      if (!on_stall_) return {};
      on_stall_(
          {fmt::format("still waiting for Kafka to take {} messages{}{}",
                       rd_kafka_outq_len(client_->handle()), problem.empty() ? "" : ": ", problem),
           "check the brokers; nothing is lost"});
    }
    return {};
  }

  // Keeps the first failure, unless that only reports the purge that another one caused.
  void NoteFailure(const rd_kafka_message_t& message) {
    if (failure_ && failure_->retry != Retry::kWithBackoff) return;
    if (failure_ && (message.err == RD_KAFKA_RESP_ERR__PURGE_QUEUE ||
                     message.err == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT)) {
      return;
    }
    failure_ = DeliveryError(message.err, rd_kafka_topic_name(message.rkt),
                             {static_cast<const char*>(message.key), message.key_len},
                             message.key_len + message.len);
  }

  Status CheckDeliveries() const {
    if (failure_) return *failure_;
    return {};
  }

  // Partitions can be added while the feed runs. Without an answer, the known ones still stand.
  void RefreshPartitions(const std::stop_token& stop) {
    refresh_due_ = MonotonicNow() + kPartitionRefresh;
    auto statuses = client_->FetchTopics(0s, stop);
    if (!statuses) return;
    for (auto& [name, topic] : topics_) {
      topic.info.partitions = std::max(topic.info.partitions, (*statuses)[name].partitions);
    }
  }

  const Config config_;
  const std::string cluster_id_;
  const OnTrouble on_stall_;
  Reservation memory_;
  size_t queued_bytes_ = 0;
  std::optional<Error> failure_;
  std::unique_ptr<Client> client_;  // Outlives the topics' handles.
  std::map<std::string, Topic> topics_;
  std::unordered_map<const TableVersion*, const Topic*> topic_by_table_;
  Instant refresh_due_;
};

}  // namespace
}  // namespace kafka

std::string KafkaTopicFor(const Uri& uri, std::string_view table_topic) {
  return kafka::Config::NamedBy(uri).TopicFor(table_topic);
}

Result<std::unique_ptr<Sink>> OpenKafkaSink(const Uri& uri, const SinkContext& context,
                                            const std::stop_token& stop) {
  TM_ASSIGN(kafka::Config config, kafka::ReadConfig(uri, context));
  TM_ASSIGN(auto client, kafka::Client::Create(config.properties));
  TM_TRY(client->FetchTopics(kafka::kAnswerTimeout, stop));
  const kafka::Owned<char, std::free> cluster_id(rd_kafka_clusterid(client->handle(), 1000));
  return std::make_unique<kafka::KafkaSink>(std::move(config), context, std::move(client),
                                            cluster_id ? cluster_id.get() : "without an id");
}

}  // namespace tidemark
