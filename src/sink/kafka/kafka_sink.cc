#include "sink/kafka/kafka_sink.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "encode/removal.h"
#include "sink/kafka/checkpoint_topic.h"
#include "sink/kafka/compacted.h"
#include "sink/kafka/partitions.h"
#include "sink/kafka/producer.h"
#include "sink/kafka/topic_limits.h"
#include "sink/kafka/topics.h"

namespace tidemark {
namespace kafka {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPartitionRefresh = 10s;  // For resolved messages, which go to every partition.
constexpr Duration kPartitionRefreshForRows = 5min;
constexpr size_t kFramingBytesMax = 100;  // The overhead of a batch that holds one message.
// By default a broker hangs up on a larger request, which librdkafka would then send for ever.
constexpr size_t kRequestBytesMax = 99 * kMiB;
constexpr size_t kProtocolBytesMax = 1'000'000'000;

size_t BatchBytesFor(size_t topic_limit) { return topic_limit * 9 / 10 + 1; }

class KafkaSink final : public Sink, public CheckpointKeeper {
 public:
  KafkaSink(Config config, const SinkContext& context, std::unique_ptr<Client> client,
            std::string cluster_id)
      : config_(std::move(config)),
        cluster_id_(std::move(cluster_id)),
        context_(context),
        producer_(config_, context_, std::move(client),
                  std::bind_front(&KafkaSink::ExplainFailure, this)) {
    config_.properties.emplace("message.max.bytes", std::to_string(kProtocolBytesMax));
    batch_bytes_ = ParseNumber<size_t>(config_.properties["batch.size"])
                       .value_or(BatchBytesFor(kDefaultBatchBytesMax));
    config_.properties["batch.size"] = std::to_string(batch_bytes_);
  }
  // The abort of an open transaction reports deliveries, so it has to run while the topics still
  // exist.
  ~KafkaSink() override { producer_.Abort(); }

  std::string Destination() const override {
    return fmt::format("Kafka cluster {} with topic_prefix='{}' and topic_name='{}'", cluster_id_,
                       config_.topic_prefix, config_.topic_name);
  }

  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    if (run.make_encoder) removals_.emplace(context_.encoding, run.make_encoder(stop));
    TM_TRY(AddTopics(run.topics, stop));
    for (const TableVersion& table : run.source.tables) {
      const auto topic = topics_.find(config_.TopicFor(table.topic));
      if (table.key.empty() && context_.encoding.key_column.empty() && topic != topics_.end() &&
          topic->second.info.is_compacted())
        return NeedsKeys(table, topic->second);
    }
    if (checkpoints_) return StartCheckpoints(stop);
    for (const auto& [name, topic] : topics_) {
      batch_bytes_ = std::min(batch_bytes_, BatchBytesFor(topic.info.batch_bytes_max));
    }
    return commits_at_flush() ? Fence(run.feed_id, stop) : Connect(stop);
  }

  std::set<std::string> TopicsRemovedWhole() const override {
    std::set<std::string> tables;
    for (const auto& [name, topic] : topics_) {
      if (topic.info.is_compacted()) tables.insert(topic.tables.begin(), topic.tables.end());
    }
    return tables;
  }

  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    const Producer::Loan loan(producer_, batch.bytes);
    TM_TRY(Follow(batch.topic_changes, stop));
    moment_.now = MonotonicNow();
    if (moment_.now >= refreshed_ + kPartitionRefreshForRows) RefreshPartitions(stop);
    auto removal = batch.removals.begin();
    for (auto first = batch.messages.begin();; ++removal) {
      const auto notice = std::ranges::find_if(first, batch.messages.end(), &Message::is_notice);
      TM_TRY(EmitRows(batch, {first, notice}, stop));
      if (notice == batch.messages.end()) break;
      if (removal == batch.removals.begin()) RefreshPartitions(stop);
      Topic& topic = TopicOf(*notice->table);
      TM_TRY(topic.info.is_compacted()
                 ? DeleteKeys(topic, *notice->table, *removal, stop)
                 : ProduceEverywhere(topic, {.value = batch.Value(*notice)}, stop));
      first = std::next(notice);
    }
    return producer_.Serve(stop);
  }

  bool Hasten() override { return !config_.has_own_linger && producer_.Hasten(); }

  Status Flush(const std::stop_token& stop) override {
    TM_TRY(Drain(stop));
    return producer_.has_transactions() && !checkpoints_ ? producer_.Commit(stop) : Status();
  }

  Status EmitResolved(Timestamp /*resolved*/, const ResolvedMessage& message_for,
                      const std::stop_token& stop) override {
    moment_.now = MonotonicNow();
    if (moment_.now >= refreshed_ + kPartitionRefresh) RefreshPartitions(stop);
    for (auto& [name, topic] : topics_) {
      if (topic.tables.empty()) continue;
      TM_ASSIGN(const std::string message, message_for(topic.plain_name));
      const std::string key =
          topic.info.is_compacted() ? KeyForResolved(message, context_.encoding) : "";
      TM_TRY(ProduceEverywhere(topic, {key, message}, stop));
    }
    return {};
  }

  bool commits_at_flush() const override { return kafka::CommitsAtFlush(context_.options); }

  CheckpointKeeper* keeper() override {
    return context_.options.is_transactional() ? this : nullptr;
  }

  Result<std::optional<std::string>> Recover(const std::string& feed_id,
                                             const std::stop_token& stop) override {
    // By default each feed has its own checkpoint topic. On a shared one, a dead feed's open
    // transaction holds up every other feed's reading.
    if (config_.checkpoint_topic.empty()) config_.checkpoint_topic = "_tidemark_" + feed_id;
    TM_TRY(Fence(feed_id, stop));
    checkpoints_.emplace(config_, feed_id);
    return checkpoints_->Read(context_.on_stall, stop);
  }

  Status Commit(const std::string& checkpoint, Timestamp /*resolved*/, bool /*is_interim*/,
                const std::stop_token& stop) override {
    TM_CHECK(checkpoints_ && producer_.has_transactions());
    for (const auto& [key, value] : checkpoints_->RecordsFor(checkpoint)) {
      TM_TRY(Produce(checkpoint_topic_, 0, {key, value}, stop));
    }
    TM_TRY(Flush(stop));
    return producer_.Commit(stop);
  }

  bool is_full() const override { return false; }
  std::string place() const override { return "the Kafka topic " + config_.checkpoint_topic; }

 private:
  struct Topic {
    std::string name;
    std::string plain_name;
    TopicInfo info;
    TopicHandle handle;
    std::set<std::string> tables;  // The feed's topics that now go to this Kafka topic.
    size_t unflushed_bytes = 0;    // Counted only if a full batch is too large for the topic.
    FirstWrites first_writes;
  };

  struct Route {
    const Message* message;
    Topic* topic;
    int partition;
  };

  Topic& TopicOf(const TableVersion& table) {
    Topic*& topic = topic_by_table_[&table];
    if (topic == nullptr) topic = &topics_.at(config_.TopicFor(table.topic));
    return *topic;
  }

  // Each partition's first write goes ahead of the other rows, so that one wait serves them all.
  Status EmitRows(const MessageBatch& batch, std::span<const Message> rows,
                  const std::stop_token& stop) {
    routes_.clear();
    // After a new connection, a first write would overtake the rows that wait in `routes_`.
    const uint64_t connections = connections_;
    for (const Message& message : rows) {
      Topic& topic = TopicOf(*message.table);
      const bool is_keyless = message.key_size == 0 && message.table->key.empty();
      if (is_keyless && topic.info.is_compacted()) return NeedsKeys(*message.table, topic);
      // Rows without a key keep their order in one partition.
      const Route route{
          &message, &topic,
          is_keyless ? 0 : partitioner_.For(batch.Key(message), topic.info.partitions)};
      if (topic.first_writes.IsNext(route.partition, moment_) && connections_ == connections) {
        TM_TRY(EmitRow(batch, route, stop));
      } else {
        routes_.push_back(route);
      }
    }
    // librdkafka takes a run of messages for one partition much faster than each by itself.
    std::ranges::stable_sort(
        routes_, {}, [](const Route& route) { return std::pair(route.topic, route.partition); });
    for (const Route& route : routes_) TM_TRY(EmitRow(batch, route, stop));
    return {};
  }

  Status EmitRow(const MessageBatch& batch, const Route& route, const std::stop_token& stop) {
    const Record record = RecordOf(batch, *route.message);
    const auto [message, topic, partition] = route;
    if (FramedBytes(record) > topic->info.batch_bytes_max)
      return ProduceOversized(*topic, partition, record, stop);
    // librdkafka may not know the topic yet, and only Send allows for that.
    if (topic->first_writes.IsNext(partition, moment_))
      return Produce(*topic, partition, record, stop);
    TM_TRY(PrepareFor(*topic, partition, record, stop));
    return producer_.Queue(topic->handle.get(), partition, record, stop);
  }

  Status Drain(const std::stop_token& stop) {
    TM_TRY(producer_.Drain(stop));
    ++moment_.drains;
    return {};
  }

  Status Fence(const std::string& feed_id, const std::stop_token& stop) {
    config_.properties["transactional.id"] = "tidemark-" + feed_id;
    TM_TRY(Connect(stop));
    return producer_.Fence(stop);
  }

  Status StartCheckpoints(const std::stop_token& stop) {
    const std::string& name = checkpoint_topic_.name = config_.checkpoint_topic;
    if (topics_.contains(name)) {
      return Error{"checkpoint_topic is also a table's topic", "choose another"};
    }
    TM_ASSIGN(checkpoint_topic_.info, EnsureCheckpointTopic(producer_.client(), name, stop));
    TM_ASSIGN(checkpoint_topic_.handle, producer_.client().OpenTopic(name));
    return {};
  }

  Status AddTopics(const std::vector<std::string>& tables, const std::stop_token& stop) {
    std::set<std::string> names;
    for (const std::string& table : tables) names.insert(config_.TopicFor(table));
    if (names.empty()) return {};
    TM_ASSIGN(const auto found, EnsureTopics(producer_.client(), names, stop));
    Properties& properties = config_.properties;
    const size_t producer_bytes_max = std::min(
        ParseNumber<size_t>(properties["message.max.bytes"]).value_or(SIZE_MAX),
        ParseNumber<uint32_t>(properties["queue.buffering.max.kbytes"]).value_or(UINT32_MAX) *
            kKiB);
    std::vector<std::string> compacted;
    for (const std::string& table : tables) {
      const std::string name = config_.TopicFor(table);
      TopicInfo info = learned_.Apply(name, found.at(name));
      if (info.is_compacted()) compacted.push_back(name);
      info.batch_bytes_max = std::min(info.batch_bytes_max, producer_bytes_max);
      Topic& topic =
          topics_.emplace(name, Topic{name, config_.PlainTopicFor(table), info}).first->second;
      TM_ASSIGN(topic.handle, producer_.client().OpenTopic(name));
      TM_TRY(Attach(table, topic));
    }
    return compacted.empty() ? Status() : CheckCompacted(compacted, stop);
  }

  Status CheckCompacted(const std::vector<std::string>& names, const std::stop_token& stop) const {
    const SinkOptions& options = context_.options;
    if (context_.encoding.format == Format::kCsv) {
      return Error{
          fmt::format("the Kafka topic {} is compacted, and CSV has no keys", names.front()),
          "use another format, or another topic"};
    }
    const bool removes = !options.is_scan_only && (options.on_truncate == OnRemoval::kEmit ||
                                                   options.on_drop == OnRemoval::kEmit);
    return removals_ && removes ? CheckReadable(config_, names, stop) : Status();
  }

  static Error NeedsKeys(const TableVersion& table, const Topic& topic) {
    return {fmt::format("{} has no key, and the compacted Kafka topic {} needs one",
                        table.path.name, topic.name),
            "give the table a primary key, or set the topic's cleanup.policy to delete"};
  }

  Record RecordOf(const MessageBatch& batch, const Message& message) const {
    const EncoderOptions& options = context_.encoding;
    const bool is_unnamed =
        options.topic_in_header && (message.value_size == 0 || !options.topic_in_value);
    return {batch.Key(message),
            batch.Value(message),
            batch.Headers(message),
            batch.PackedRow(message),
            is_unnamed ? message.table->topic : std::string_view(),
            message.time_millis,
            message.has_empty_key,
            message.has_empty_value};
  }

  Status DeleteKeys(Topic& topic, const TableVersion& table, const Removal& removal,
                    const std::stop_token& stop) {
    if (!removal.is_whole || !removals_) {
      return Error{fmt::format("a partition or a shard of {} has lost its rows, and the compacted "
                               "topic {} does not say which keys those were",
                               table.topic, topic.name),
                   "delete them there, and resume with on_truncate='ignore' and on_drop='ignore'"};
    }
    TM_TRY(Flush(stop));
    Instant commit_due;
    const auto produce = [&](int partition, std::string_view key) -> Status {
      // Commit now and then, since one transaction for all the deletes could time out.
      if (commits_at_flush() && MonotonicNow() >= commit_due) {
        TM_TRY(Flush(stop));
        commit_due = MonotonicNow() + 5s;
      }
      MessageBatch deletes;
      TM_TRY(removals_->EncodeDelete(table, removal.timestamp, key, deletes));
      for (const Message& message : deletes.messages) {
        Record record = RecordOf(deletes, message);
        record.key = key;
        TM_TRY(Produce(topic, partition, record, stop));
      }
      return {};
    };
    return ForEachHeldKey(config_, context_, topic.name, *removals_, removal.timestamp, produce,
                          stop);
  }

  Status Attach(const std::string& table, Topic& topic) const {
    topic.tables.insert(table);
    if (topic.tables.size() == 1) return {};
    if (!config_.topic_name.empty()) {
      if (!topic.info.is_compacted()) return {};
      return Error{fmt::format("the Kafka topic {} is compacted, so one table's rows would replace "
                               "another's that have the same keys",
                               topic.name),
                   "remove topic_name, or set the topic's cleanup.policy to delete"};
    }
    return Error{"two tables get the same Kafka topic once names are cut to 249 bytes",
                 "shorten topic_prefix, or give the tables separate feeds"};
  }

  Status Follow(const std::vector<TopicChange>& changes, const std::stop_token& stop) {
    std::vector<std::string> unknown;
    for (const auto& [table, joins] : changes) {
      if (!topics_.contains(config_.TopicFor(table->topic))) unknown.push_back(table->topic);
    }
    TM_TRY(AddTopics(unknown, stop));
    for (const auto& [table, joins] : changes) {
      Topic& topic = topics_.at(config_.TopicFor(table->topic));
      topic.tables.erase(table->topic);
      if (joins) TM_TRY(Attach(table->topic, topic));
    }
    return {};
  }

  Status ProduceEverywhere(Topic& topic, const Record& record, const std::stop_token& stop) {
    for (int partition = 0; partition < topic.info.partitions; ++partition) {
      TM_TRY(Produce(topic, partition, record, stop));
    }
    return {};
  }

  // Replaces the producer with a new one. The old producer must hold no messages.
  Status Connect(const std::stop_token& stop) {
    ++connections_;
    for (auto& [name, topic] : topics_) {
      topic.handle.reset();
      topic.first_writes = {};
    }
    config_.properties["batch.size"] = std::to_string(batch_bytes_);
    TM_TRY(producer_.Connect());
    for (auto& [name, topic] : topics_) {
      TM_ASSIGN(topic.handle, producer_.client().OpenTopic(name));
    }
    // The request makes the producer connect now, and not at its next timer.
    TM_TRY(producer_.client().FetchTopics(kAnswerTimeout, stop));
    refreshed_ = MonotonicNow();
    return {};
  }

  // Handles a record that exceeds the topic's limit. It may still fit once it is compressed, or if
  // the limit is a guess. It is then sent alone, since a refusal ends an ordered producer, and a
  // transaction too.
  Status ProduceOversized(Topic& topic, int partition, const Record& record,
                          const std::stop_token& stop) {
    TM_TRY(Flush(stop));
    const bool may_shrink =
        config_.properties.at("compression.codec") != "none" && !producer_.has_transactions();
    if ((may_shrink || !topic.info.is_limit_exact) && record.bytes() < kRequestBytesMax &&
        !learned_.HasRefused(topic.name, record.bytes())) {
      is_sending_oversized_ = true;
      Status sent = Produce(topic, partition, record, stop);
      if (sent) sent = Flush(stop);
      is_sending_oversized_ = false;
      if (sent || sent.error().kind != ErrorKind::kUnfitRow) return sent;
      if (producer_.has_transactions()) {
        learned_.NoteRefused(topic.name, record.bytes());
        return Error{sent.error().cause, "the next attempt allows for that", Retry::kWithBackoff};
      }
      TM_TRY(Connect(stop));
    }
    const Error reason =
        TooLarge(topic.name, KeyLabel(record.key, record.packed_row), record.bytes());
    return context_.Refuse({record.packed_row, record.bytes(), reason}, stop);
  }

  Status Produce(Topic& topic, int partition, const Record& record, const std::stop_token& stop) {
    TM_TRY(PrepareFor(topic, partition, record, stop));
    return producer_.Send(topic.handle.get(), partition, record, stop);
  }

  Status PrepareFor(Topic& topic, int partition, const Record& record,
                    const std::stop_token& stop) {
    // Flush before a batch can outgrow this topic. librdkafka never splits a batch that a broker
    // finds too large, and a producer's batch size cannot be changed.
    if (const size_t room = BatchBytesFor(topic.info.batch_bytes_max); room < batch_bytes_) {
      const size_t bytes = FramedBytes(record);
      topic.unflushed_bytes += bytes;
      if (topic.unflushed_bytes > room) {
        TM_TRY(Flush(stop));
        topic.unflushed_bytes = bytes;
      }
    }
    if (topic.first_writes.IsUnderWay(partition, moment_)) TM_TRY(Drain(stop));
    topic.first_writes.NoteWrite(partition, moment_);
    return {};
  }

  size_t FramedBytes(const Record& record) const {
    return record.bytes() + HeaderBytesOf(config_) + kFramingBytesMax;
  }

  Error ExplainFailure(const rd_kafka_message_t& message, Error error) {
    const std::string name = rd_kafka_topic_name(message.rkt);
    const auto topic = topics_.find(name);
    if (topic == topics_.end() || is_sending_oversized_ ||
        !learned_.Learn(name, topic->second.info, message)) {
      return error;
    }
    return {error.cause, "the next attempt allows for that", Retry::kWithBackoff};
  }

  // Partitions can be added while the feed runs. If no broker answers, the known counts stay.
  void RefreshPartitions(const std::stop_token& stop) {
    refreshed_ = MonotonicNow();
    auto statuses = producer_.client().FetchTopics(0s, stop);
    if (!statuses) return;
    for (auto& [name, topic] : topics_) {
      topic.info.partitions = std::max(topic.info.partitions, (*statuses)[name].partitions);
    }
  }

  Config config_;
  const std::string cluster_id_;
  const SinkContext context_;
  size_t batch_bytes_ = 0;  // The producer's batch.size.
  Producer producer_;
  std::map<std::string, Topic> topics_;
  std::unordered_map<const TableVersion*, Topic*> topic_by_table_;
  Instant refreshed_;  // When the partitions were last counted.
  Partitioner partitioner_{config_.properties.at("partitioner")};
  FirstWrites::Moment moment_{MonotonicNow()};
  uint64_t connections_ = 0;
  std::vector<Route> routes_;

  TopicLimits learned_{*context_.learned};
  // One message is on its way alone, since it may be too large.
  bool is_sending_oversized_ = false;
  std::optional<RemovalEncoder> removals_;

  // These two are used only with delivery='exactly_once'. Recover sets the first.
  std::optional<CheckpointTopic> checkpoints_;
  Topic checkpoint_topic_;
};

}  // namespace
}  // namespace kafka

SinkAddress KafkaAddressOf(const Uri& uri) {
  const kafka::Config names = kafka::Config::NamedBy(uri, {});
  return {.topic_prefix = names.topic_prefix,
          .has_one_topic = !names.topic_name.empty(),
          .keyed_topics =
              fmt::format("{}\n{}\n{}", uri.authority, names.topic_prefix, names.topic_name),
          .topic_for = [uri](const std::string& topic, const EncoderOptions& encoding) {
            return kafka::Config::NamedBy(uri, encoding).TopicFor(topic);
          }};
}

Result<std::unique_ptr<Sink>> OpenKafkaSink(const Uri& uri, const SinkContext& context,
                                            const std::stop_token& stop) {
  TM_ASSIGN(kafka::Config config, kafka::ReadConfig(uri, context));
  TM_ASSIGN(auto client, kafka::Client::Create(config));
  TM_TRY(client->FetchTopics(kafka::kAnswerTimeout, stop));
  const kafka::Owned<char, std::free> cluster_id(rd_kafka_clusterid(client->handle(), 1000));
  return std::make_unique<kafka::KafkaSink>(std::move(config), context, std::move(client),
                                            cluster_id ? cluster_id.get() : "without an id");
}

}  // namespace tidemark
