#include "sink/kafka/config.h"

#include <fmt/format.h>
#include <librdkafka/rdkafka.h>

#include <array>

#include "base/log.h"
#include "base/text.h"
#include "row/names.h"
#include "sink/kafka/security.h"
#include "sink/kafka/sink_config.h"

namespace tidemark::kafka {
namespace {

// Returns one spelling for each property that Tidemark also sets, so that the user's value replaces
// Tidemark's.
std::string CanonicalName(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kAliases{{
      {"request.required.acks", "acks"},
      {"queue.buffering.max.ms", "linger.ms"},
      {"compression.type", "compression.codec"},
      {"delivery.timeout.ms", "message.timeout.ms"},
      {"sasl.mechanism", "sasl.mechanisms"},
      {"metadata.broker.list", "bootstrap.servers"},
      {"max.in.flight.requests.per.connection", "max.in.flight"},
  }};
  for (const auto& [alias, canonical] : kAliases) {
    if (name == alias) return std::string(canonical);
  }
  return std::string(name);
}

Status ReadTransactions(const Uri& uri, const SinkOptions& options, Config& config) {
  if (options.is_transactional() || CommitsAtFlush(options)) {
    config.properties["transaction.timeout.ms"] = options.is_transactional() ? "300000" : "60000";
    // librdkafka then uses the transaction's timeout.
    config.properties.erase("message.timeout.ms");
  }
  // The shards' sinks have checked the remaining parameters.
  if (options.role == SinkRole::kResolved) return {};
  if (!options.is_transactional()) {
    return CheckUnused(uri, "the option delivery='exactly_once'",
                       std::array<std::string_view, 1>{"checkpoint_topic"});
  }
  config.checkpoint_topic = uri.Find("checkpoint_topic").value_or("");
  if (EscapeTopic(config.checkpoint_topic) != config.checkpoint_topic) {
    return Error{"checkpoint_topic is not a topic's name",
                 "use letters, digits, dots, hyphens and underscores"};
  }
  return {};
}

bool WaitsForAll(const Properties& properties) {
  return properties.at("acks") == "all" || properties.at("acks") == "-1";
}

void KeepOrder(Properties& properties) {
  const bool all_acks = WaitsForAll(properties);
  const std::string& idempotent =
      properties.emplace("enable.idempotence", all_acks ? "true" : "false").first->second;
  if (idempotent == "true") {
    // Without this guarantee, later messages still arrive after a batch has failed for good.
    properties.emplace("enable.gapless.guarantee", "true");
  } else {
    properties.emplace("max.in.flight", "1");
  }
  if (!all_acks) {
    LogWarning("with acks other than ALL, a broker that fails can lose or reorder messages");
  }
}

}  // namespace

Config Config::NamedBy(const Uri& uri, const EncoderOptions& encoding) {
  return {.topic_prefix = uri.Find("topic_prefix").value_or(""),
          .topic_name = uri.Find("topic_name").value_or(""),
          .keeps_legal_names = encoding.is_debezium()};
}

std::string Config::TopicFor(std::string_view table_topic) const {
  constexpr size_t kTopicBytesMax = 249;
  const std::string plain = PlainTopicFor(table_topic);
  const bool is_kept =
      keeps_legal_names && DebeziumTopic(plain) == plain && plain != "." && plain != "..";
  return (is_kept ? plain : EscapeTopic(plain)).substr(0, kTopicBytesMax);
}

std::string Config::PlainTopicFor(std::string_view table_topic) const {
  return topic_prefix + (topic_name.empty() ? std::string(table_topic) : topic_name);
}

Result<Config> ReadConfig(const Uri& uri, const SinkContext& context) {
  if (uri.authority.empty() || uri.authority.find_first_of("@&=;#") != std::string::npos ||
      uri.path.size() > 1) {
    return Error{"a Kafka URI names brokers alone, with no user and no path",
                 "write kafka://host:9092, then parameters such as ?topic_name= or ?sasl_user="};
  }
  std::vector<std::string_view> known = SecurityParameters(uri);
  known.insert(known.end(), {"topic_prefix", "topic_name", "checkpoint_topic", "kafka."});
  TM_TRY(uri.CheckParameters(known));
  Config config = Config::NamedBy(uri, context.encoding);
  Properties& properties = config.properties;
  properties = {
      {"bootstrap.servers", uri.authority},
      {"client.id", "tidemark"},
      {"acks", "all"},
      {"partitioner", context.options.partitioning == Partitioning::kFnv1a ? "fnv1a" : "murmur2"},
      // A topic that the broker created on a metadata request would lack Tidemark's settings.
      {"allow.auto.create.topics", "false"},
      {"compression.codec", "none"},
      {"socket.nagle.disable", "true"},
      {"socket.keepalive.enable", "true"},
      {"reconnect.backoff.max.ms", "2000"},
      // A message that timed out would leave a gap, so the producer waits for the broker instead.
      {"message.timeout.ms", "0"},
      // The sink's monitor bounds the queue.
      {"queue.buffering.max.kbytes", std::to_string(INT32_MAX)},
  };
  // A client that offers its metrics to the broker often takes a second to end.
  constexpr int kFirstWithMetricsPush = 0x02050000;
  if (rd_kafka_version() >= kFirstWithMetricsPush) properties["enable.metrics.push"] = "false";
  TM_TRY(ReadSecurity(uri, config));
  TM_TRY(ReadTransactions(uri, context.options, config));
  TM_ASSIGN(config.headers, ReadExtraHeaders(context.options.extra_headers));
  if (!context.options.kafka_sink_config.empty()) {
    TM_TRY(ApplySinkConfig(context.options.kafka_sink_config, properties));
  }
  for (const auto& [parameter, value] : uri.parameters) {
    std::string_view name = parameter;
    if (ConsumePrefix(name, "kafka.")) properties[CanonicalName(name)] = value;
  }
  // librdkafka sends one batch of a partition at a time, and spins if the next batch's linger ends
  // meanwhile. So the linger is long, and the sink ends it whenever the feed has no more rows at
  // hand.
  config.has_own_linger = !properties.emplace("linger.ms", "50").second;
  if (properties.contains("transactional.id")) {
    return Error{"a feed chooses its own transactional.id",
                 "remove kafka.transactional.id; delivery='exactly_once' turns transactions on"};
  }
  if (properties.contains("sticky.partitioning.linger.ms")) {
    return Error{
        "kafka.sticky.partitioning.linger.ms has no effect: a feed chooses partitions itself",
        "remove it"};
  }
  // Each report frees a message's memory, and one without an offset reveals a loss.
  if (properties.contains("delivery.report.only.error")) {
    return Error{"a feed needs a report for each message",
                 "remove kafka.delivery.report.only.error"};
  }
  if (!context.options.is_transactional() && !CommitsAtFlush(context.options)) {
    KeepOrder(properties);
  } else if (!WaitsForAll(properties)) {
    return Error{fmt::format("{} needs acks from all replicas", context.options.is_transactional()
                                                                    ? "delivery='exactly_once'"
                                                                    : "a feed in a cluster"),
                 "remove the other setting for acks"};
  }
  return config;
}

}  // namespace tidemark::kafka
