#include <fmt/format.h>

#include <map>

#include "base/wire.h"
#include "encode/avro/reader.h"
#include "encode/avro/registry.h"
#include "sink/kafka/kafka_sink.h"
#include "sink/kafka/reader.h"

namespace tidemark {
namespace {

// Long enough to outlast a dead feed's open transaction.
constexpr Duration kReadbackSilenceMax = std::chrono::minutes(6);

class KafkaReadback final : public MessageReadback {
 public:
  KafkaReadback(std::unique_ptr<kafka::Reader> reader, std::shared_ptr<SchemaRegistry> registry,
                OnUnreadable on_unreadable)
      : reader_(std::move(reader)),
        registry_(std::move(registry)),
        on_unreadable_(std::move(on_unreadable)) {}

  // `topics` maps each Kafka topic to the feed's name for it.
  Status Start(const std::map<std::string, std::string>& topics, const std::stop_token& stop) {
    std::vector<std::string> names;
    names.reserve(topics.size());
    for (const auto& [name, topic] : topics) names.push_back(name);
    TM_ASSIGN(const auto counts, reader_->Add(names, stop));
    for (const auto& [name, count] : counts) {
      topics_[name] = {topics.at(name), streams_};
      streams_ += count;
    }
    if (streams_ > 0) return {};
    return Error{fmt::format("Kafka has no topic {}", names.front()),
                 "give the feed's own statement"};
  }

  Result<bool> ReadMore(const Visit& visit, const std::stop_token& stop) override {
    TM_ASSIGN(const auto record, reader_->Next(stop));
    if (record) {
      silent_since_.reset();
      TM_TRY(Pass(*record, visit, stop));
    } else if (!silent_since_) {
      silent_since_ = MonotonicNow();
    } else if (!reader_->is_at_ends() && MonotonicNow() - *silent_since_ > kReadbackSilenceMax) {
      return Error{"Kafka has stopped giving the feed's messages", "check the brokers"};
    }
    return reader_->is_at_ends();
  }

  size_t streams() const override { return streams_; }

 private:
  struct Topic {
    std::string name;
    size_t first_stream = 0;
  };

  Status Pass(const kafka::Reader::Record& record, const Visit& visit,
              const std::stop_token& stop) {
    const Topic& topic = topics_.find(record.topic)->second;
    const std::string place = fmt::format("{}/{}", record.topic, record.partition);
    const auto key = AsJson(record.key, key_, stop);
    const auto value = AsJson(record.value, value_, stop);
    if (key && value) {
      return visit({topic.first_stream + record.partition, topic.name, *key, *value, place,
                    record.offset, record.is_after_trim});
    }
    const Error& error = key ? value.error() : key.error();
    if (!error.remedy.empty() || error.stopped()) return error;
    on_unreadable_(fmt::format("{}:{}", place, record.offset), error.cause);
    return {};
  }

  // Converts Avro to JSON, and returns JSON unchanged. Only the registry's errors have a remedy,
  // which is how Pass tells them from an unreadable message.
  Result<std::string_view> AsJson(std::string_view bytes, Bytes& json,
                                  const std::stop_token& stop) {
    if (registry_ == nullptr || bytes.empty()) return bytes;
    WireReader in(bytes);
    const bool has_frame = in.Read<char>() == 0;
    const auto id = in.Read<uint32_t>();
    if (!has_frame || !in.ok()) return Error{"it is not Avro"};
    if (!schemas_.contains(id)) {
      TM_ASSIGN(const std::string text, registry_->Fetch(id, stop));
      TM_ASSIGN(schemas_[id], AvroSchema::Parse(text));
    }
    json.Clear();
    bytes = in.rest();
    TM_TRY(schemas_[id].TakeAsJson(bytes, json));
    if (!bytes.empty()) return Error{"it is longer than its Avro schema"};
    return json.view();
  }

  const std::unique_ptr<kafka::Reader> reader_;
  const std::shared_ptr<SchemaRegistry> registry_;  // Null for JSON.
  const OnUnreadable on_unreadable_;
  std::map<std::string, Topic, std::less<>> topics_;
  size_t streams_ = 0;
  std::map<uint32_t, AvroSchema> schemas_;
  Bytes key_;
  Bytes value_;
  std::optional<Instant> silent_since_;
};

}  // namespace

Result<std::unique_ptr<MessageReadback>> ReadBackKafka(const ReadbackRequest& request,
                                                       const std::stop_token& stop) {
  const EncoderOptions& encoding = request.context.encoding;
  TM_ASSIGN(kafka::Config config, kafka::ReadConfig(request.uri, request.context));
  std::map<std::string, std::string> topics;
  for (const TableVersion& table : request.tables) {
    const auto [entry, is_new] = topics.emplace(config.TopicFor(table.topic), table.topic);
    if (!is_new) entry->second.clear();
  }
  if (topics.size() < request.tables.size() && !encoding.topic_in_value) {
    return Error{"several tables share a Kafka topic, and their messages do not name them",
                 "verify needs topic_in_value for such a feed"};
  }
  if (encoding.topic_in_value && !config.topic_name.empty()) topics.begin()->second.clear();
  std::shared_ptr<SchemaRegistry> registry;
  if (encoding.format == Format::kAvro) {
    TM_ASSIGN(registry, SchemaRegistry::Open(encoding.schema_registry, stop));
  }
  TM_ASSIGN(auto reader, kafka::Reader::Open(std::move(config)));
  auto output = std::make_unique<KafkaReadback>(std::move(reader), std::move(registry),
                                                request.on_unreadable);
  TM_TRY(output->Start(topics, stop));
  return output;
}

}  // namespace tidemark
