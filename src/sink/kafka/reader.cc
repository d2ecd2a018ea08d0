#include "sink/kafka/reader.h"

#include <fmt/format.h>

#include <utility>

#include "sink/kafka/topics.h"

namespace tidemark::kafka {
namespace {

Error CannotRead(std::string_view topic, rd_kafka_resp_err_t code) {
  return {fmt::format("cannot read the Kafka topic {}: {}", topic, rd_kafka_err2str(code)),
          "check the topic, and that this user may read it",
          code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? Retry::kAfterRemedy
                                                               : Retry::kWithBackoff};
}

}  // namespace

Result<std::unique_ptr<Reader>> Reader::Open(Config config, Scope scope) {
  Properties& properties = config.properties;
  properties.erase("message.max.bytes");
  properties.erase("transactional.id");
  properties.insert({{"fetch.wait.max.ms", "50"},
                     {"fetch.error.backoff.ms", "50"},
                     {"fetch.max.bytes", "8388608"},
                     {"receive.message.max.bytes", "1100000000"},
                     {"queued.max.messages.kbytes", "32768"}});
  properties["isolation.level"] =
      scope == Scope::kCommitted ? "read_committed" : "read_uncommitted";
  properties["enable.partition.eof"] = "true";
  properties["enable.auto.offset.store"] = "false";
  properties["auto.offset.reset"] = "error";
  TM_ASSIGN(auto client, Client::Create(config, {}, RD_KAFKA_CONSUMER));
  return std::unique_ptr<Reader>(new Reader(std::move(client), scope));
}

Reader::~Reader() {
  message_.reset();
  for (const auto& [name, topic] : topics_) {
    for (int partition = 0; partition < std::ssize(topic.partitions); ++partition) {
      rd_kafka_consume_stop(topic.handle.get(), partition);
    }
  }
}

Result<std::map<std::string, int>> Reader::Add(const std::vector<std::string>& topics,
                                               const std::stop_token& stop) {
  for (const std::string& name : topics) {
    if (topics_.contains(name)) continue;
    TM_ASSIGN(topics_[name].handle, client_->OpenTopic(name));
  }
  TM_ASSIGN(auto statuses, client_->FetchTopics(kAnswerTimeout, stop));
  std::map<std::string, int> counts;
  for (const std::string& name : topics) {
    const auto [error, count, leader] = statuses[name];
    if (error != 0 && error != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
      return CannotRead(name, error);
    counts[name] = count;
    for (Topic& topic = topics_[name]; std::ssize(topic.partitions) < count; ++unfinished_) {
      if (rd_kafka_consume_start_queue(
              topic.handle.get(), static_cast<int>(topic.partitions.size()),
              scope_ == Scope::kNothing ? RD_KAFKA_OFFSET_END : RD_KAFKA_OFFSET_BEGINNING,
              queue_.get()) != 0) {
        return CannotRead(name, rd_kafka_last_error());
      }
      topic.partitions.emplace_back();
    }
  }
  return counts;
}

Result<std::optional<Reader::Record>> Reader::Next(const std::stop_token& stop) {
  if (stop.stop_requested()) return Stopped();
  message_.reset(rd_kafka_consume_queue(queue_.get(), 100));
  if (message_ == nullptr || message_->offset % 1024 == 0) {
    client_->Poll(0);
    TM_TRY(client_->RenewToken(stop));
  }
  if (message_ == nullptr || message_->rkt == nullptr) return std::nullopt;
  const rd_kafka_message_t& message = *message_;
  const char* name = rd_kafka_topic_name(message.rkt);
  const bool is_end = message.err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
  if (message.err != 0 && !is_end) return CannotRead(name, message.err);

  Partition& partition = topics_.find(name)->second.partitions.at(message.partition);
  // Use the watermarks that came with the last fetch. If it were asked for them, a broker would
  // give the start of the first open transaction as the end.
  int64_t low = 0;
  int64_t high = 0;
  if (!partition.end || !partition.has_records) {
    rd_kafka_get_watermark_offsets(client_->handle(), name, message.partition, &low, &high);
  }
  if (!partition.end) partition.end = high;
  // Compare with the end that was first seen, since the reader may never reach the present end of a
  // busy partition.
  if (message.offset >= *partition.end && !std::exchange(partition.is_finished, true)) {
    --unfinished_;
  }
  if (is_end) return std::nullopt;
  return Record{name,
                message.partition,
                message.offset,
                {static_cast<const char*>(message.key), message.key_len},
                {static_cast<const char*>(message.payload), message.len},
                !std::exchange(partition.has_records, true) && low > 0};
}

}  // namespace tidemark::kafka
