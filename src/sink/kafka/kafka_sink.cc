#include "sink/kafka/kafka_sink.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "encode/removal.h"
#include "sink/kafka/checkpoint_topic.h"
#include "sink/kafka/compacted.h"
#include "sink/kafka/partitions.h"
#include "sink/kafka/record.h"
#include "sink/kafka/topic_limits.h"
#include "sink/kafka/topics.h"
#include "sink/kafka/transactions.h"

namespace tidemark {
namespace kafka {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPartitionRefresh = 10s;  // For resolved messages, which go to every partition.
constexpr Duration kPartitionRefreshForRows = 5min;
constexpr size_t kFramingBytesMax = 100;  // The overhead of a batch that holds one message.
constexpr size_t kQueueEntryBytes = 256;  // What librdkafka keeps beside a key and a value.
// librdkafka has five requests of 1MB under way to a broker, so a longer queue is no faster.
constexpr size_t kQueueBytesPerBroker = 8 * kMiB;
constexpr size_t kQueueStepBytes = 64 * kKiB;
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
        memory_(*context.spill.memory),
        client_(std::move(client)) {
    for (const auto& [name, value] : config_.headers) {
      extra_header_bytes_ += name.size() + value.size() + 2 * sizeof(size_t);
    }
    config_.properties.emplace("message.max.bytes", std::to_string(kProtocolBytesMax));
    batch_bytes_ = ParseNumber<size_t>(config_.properties["batch.size"])
                       .value_or(BatchBytesFor(kDefaultBatchBytesMax));
    config_.properties["batch.size"] = std::to_string(batch_bytes_);
  }
  // The abort of an open transaction reports deliveries, so it has to run while the other members
  // still exist.
  ~KafkaSink() override { transactions_.reset(); }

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

  Status Emit(const MessageBatch& batch, const std::stop_token& stop) override {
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
    client_->Poll(0);
    TM_TRY(client_->RenewToken(stop));
    memory_.Resize(queued_bytes_);
    return CheckDeliveries();
  }

  Status Flush(const std::stop_token& stop) override {
    TM_TRY(Drain(stop));
    return transactions_ && !checkpoints_ ? transactions_->Commit(stop) : Status();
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
    TM_CHECK(checkpoints_ && transactions_);
    for (const auto& [key, value] : checkpoints_->RecordsFor(checkpoint)) {
      TM_TRY(Produce(checkpoint_topic_, 0, {key, value}, stop));
    }
    TM_TRY(Flush(stop));
    return transactions_->Commit(stop);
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
    for (const Route& route : routes_) TM_TRY(EmitRow(batch, route, stop));
    return {};
  }

  Status EmitRow(const MessageBatch& batch, const Route& route, const std::stop_token& stop) {
    const Record record = RecordOf(batch, *route.message);
    Topic& topic = *route.topic;
    const bool fits =
        record.bytes() + extra_header_bytes_ + kFramingBytesMax <= topic.info.batch_bytes_max;
    return fits ? Produce(topic, route.partition, record, stop)
                : ProduceOversized(topic, route.partition, record, stop);
  }

  // Waits until every message has arrived.
  Status Drain(const std::stop_token& stop) {
    Instant warning_due = MonotonicNow() + kStallWarning;
    client_->Poll(0);
    TM_TRY(client_->RenewToken(stop));
    while (rd_kafka_flush(client_->handle(), 100) != 0) TM_TRY(KeepWaiting(warning_due, stop));
    client_->TakeProblem();
    memory_.Resize(queued_bytes_);
    ++moment_.drains;
    return CheckDeliveries();  // A flush also succeeds when deliveries have failed.
  }

  Status Fence(const std::string& feed_id, const std::stop_token& stop) {
    config_.properties["transactional.id"] = "tidemark-" + feed_id;
    TM_TRY(Connect(stop));
    return transactions_.emplace(client_, config_, context_).Fence(stop);
  }

  Status StartCheckpoints(const std::stop_token& stop) {
    const std::string& name = checkpoint_topic_.name = config_.checkpoint_topic;
    if (topics_.contains(name)) {
      return Error{"checkpoint_topic is also a table's topic", "choose another"};
    }
    TM_ASSIGN(checkpoint_topic_.info, EnsureCheckpointTopic(*client_, name, stop));
    TM_ASSIGN(checkpoint_topic_.handle, client_->OpenTopic(name));
    return {};
  }

  Status AddTopics(const std::vector<std::string>& tables, const std::stop_token& stop) {
    std::set<std::string> names;
    for (const std::string& table : tables) names.insert(config_.TopicFor(table));
    if (names.empty()) return {};
    TM_ASSIGN(const auto found, EnsureTopics(*client_, names, stop));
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
      TM_ASSIGN(topic.handle, client_->OpenTopic(name));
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
    TM_ASSIGN(client_, Client::Create(config_, [this](const rd_kafka_message_t& message) {
                queued_bytes_ -= reinterpret_cast<uintptr_t>(message._private);
                if (message.err != 0) {
                  NoteFailure(message);
                } else if (message.offset == RD_KAFKA_OFFSET_INVALID) {
                  NoteUnconfirmed(message);
                }
              }));
    for (auto& [name, topic] : topics_) {
      TM_ASSIGN(topic.handle, client_->OpenTopic(name));
    }
    // The request makes the producer connect now, and not at its next timer.
    TM_TRY(client_->FetchTopics(kAnswerTimeout, stop));
    refreshed_ = MonotonicNow();
    failure_.reset();
    return {};
  }

  // Handles a record that exceeds the topic's limit. It may still fit once it is compressed, or if
  // the limit is a guess. It is then sent alone, since a refusal ends an ordered producer, and a
  // transaction too.
  Status ProduceOversized(Topic& topic, int partition, const Record& record,
                          const std::stop_token& stop) {
    TM_TRY(Flush(stop));
    const bool may_shrink = config_.properties.at("compression.codec") != "none" && !transactions_;
    if ((may_shrink || !topic.info.is_limit_exact) && record.bytes() < kRequestBytesMax &&
        !learned_.HasRefused(topic.name, record.bytes())) {
      is_sending_oversized_ = true;
      Status sent = Produce(topic, partition, record, stop);
      if (sent) sent = Flush(stop);
      is_sending_oversized_ = false;
      if (sent || sent.error().kind != ErrorKind::kUnfitRow) return sent;
      if (transactions_) {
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
    const size_t bytes = kQueueEntryBytes + record.bytes() + extra_header_bytes_;
    // Flush before a batch can outgrow this topic. librdkafka never splits a batch that a broker
    // finds too large, and a producer's batch size cannot be changed.
    if (const size_t room = BatchBytesFor(topic.info.batch_bytes_max); room < batch_bytes_) {
      topic.unflushed_bytes += bytes;
      if (topic.unflushed_bytes > room) {
        TM_TRY(Flush(stop));
        topic.unflushed_bytes = bytes;
      }
    }
    if (topic.first_writes.IsUnderWay(partition, moment_)) TM_TRY(Drain(stop));
    topic.first_writes.NoteWrite(partition, moment_);
    if (transactions_) TM_TRY(transactions_->Begin());
    if (queued_bytes_ + bytes > memory_.bytes()) TM_TRY(Reserve(bytes, stop));
    std::optional<Instant> warning_due;
    while (rd_kafka_resp_err_t code =
               Enqueue(*client_, config_, topic.handle, partition, record, bytes)) {
      if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL && rd_kafka_outq_len(client_->handle()) == 0) {
        code = RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;  // The message exceeds the whole queue.
      }
      client_->Poll(100);
      if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL) {
        TM_TRY(CheckDeliveries());
        return DeliveryError(code, topic.name, KeyLabel(record.key, record.packed_row),
                             record.bytes());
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
      const size_t wanted = queued_bytes_ + bytes + kQueueStepBytes;
      if (wanted <= queue_bytes_max_ && memory_.TryResize(wanted)) return {};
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
    TM_TRY(client_->RenewToken(stop));
    if (stop.stop_requested()) return Stopped();
    if (MonotonicNow() >= warning_due) {
      warning_due = MonotonicNow() + kStallWarning;
      const std::string problem = client_->TakeProblem();
      if (!context_.on_stall) return {};
      context_.on_stall(
          {fmt::format("still waiting for Kafka to take {} messages{}{}",
                       rd_kafka_outq_len(client_->handle()), problem.empty() ? "" : ": ", problem),
           "check the brokers; nothing is lost"});
    }
    return {};
  }

  // Records a failed delivery. A permanent failure is never replaced, and no failure is replaced by
  // the purge that it has caused.
  void NoteFailure(const rd_kafka_message_t& message) {
    if (failure_ && failure_->retry != Retry::kWithBackoff) return;
    if (failure_ && (message.err == RD_KAFKA_RESP_ERR__PURGE_QUEUE ||
                     message.err == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT)) {
      return;
    }
    std::string key(static_cast<const char*>(message.key), message.key_len);
    if (key.starts_with('\0')) AppendHex(std::exchange(key, "0x"), key);  // Avro
    const std::string name = rd_kafka_topic_name(message.rkt);
    failure_ = DeliveryError(message.err, name, key, message.key_len + message.len);
    const auto topic = topics_.find(name);
    if (topic != topics_.end() && !is_sending_oversized_ &&
        learned_.Learn(name, topic->second.info, message)) {
      failure_ = Error{failure_->cause, "the next attempt allows for that", Retry::kWithBackoff};
    }
  }

  // librdkafka takes a batch for delivered once a later one is, and then has no offset for it.
  void NoteUnconfirmed(const rd_kafka_message_t& message) {
    if (failure_ || rd_kafka_message_status(&message) != RD_KAFKA_MSG_STATUS_PERSISTED) return;
    failure_ =
        Error{fmt::format("Kafka did not confirm a message on topic {}, but took a later one",
                          rd_kafka_topic_name(message.rkt)),
              "the next attempt sends both again", Retry::kWithBackoff};
  }

  Status CheckDeliveries() const {
    if (transactions_) TM_TRY(transactions_->Check());
    if (failure_ && failure_->is_permanent()) return *failure_;
    std::array<char, 512> reason{};
    if (const auto fatal = rd_kafka_fatal_error(client_->handle(), reason.data(), reason.size());
        fatal == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED) {
      return Error{fmt::format("Kafka refuses this producer: {}", reason.data()),
                   "let this user write to the topics"};
    }
    if (failure_) return *failure_;
    return {};
  }

  // Partitions can be added while the feed runs. If no broker answers, the known counts stay.
  void RefreshPartitions(const std::stop_token& stop) {
    refreshed_ = MonotonicNow();
    auto statuses = client_->FetchTopics(0s, stop);
    if (!statuses) return;
    for (auto& [name, topic] : topics_) {
      topic.info.partitions = std::max(topic.info.partitions, (*statuses)[name].partitions);
    }
  }

  Config config_;
  const std::string cluster_id_;
  const SinkContext context_;
  Reservation memory_;
  size_t queued_bytes_ = 0;
  const size_t queue_bytes_max_ =
      kQueueBytesPerBroker *
      (std::ranges::count(config_.properties.at("bootstrap.servers"), ',') + 1);
  size_t extra_header_bytes_ = 0;
  size_t batch_bytes_ = 0;  // The producer's batch.size.
  std::optional<Error> failure_;
  std::shared_ptr<Client> client_;  // Outlives the topics' handles.
  std::map<std::string, Topic> topics_;
  std::unordered_map<const TableVersion*, Topic*> topic_by_table_;
  Instant refreshed_;  // When the partitions were last counted.
  Partitioner partitioner_{config_.properties.at("partitioner")};
  FirstWrites::Moment moment_{MonotonicNow()};
  uint64_t connections_ = 0;
  std::vector<Route> routes_;

  TopicLimits learned_{*context_.learned};
  bool is_sending_oversized_ =
      false;  // One message is on its way alone, since it may be too large.
  std::optional<RemovalEncoder> removals_;

  std::optional<Transactions> transactions_;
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
