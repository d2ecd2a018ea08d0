#include "cli/connector/translation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/http.h"
#include "spec/debezium_options.h"

namespace tidemark::cli {
namespace {

// The beginnings of the settings that change no message of a slot's stream.
constexpr auto kHarmless = std::to_array<std::string_view>({
    "config.action.reload",
    "connection.validation.",
    "custom.metric.tags",
    "database.",
    "driver.",
    "errors.",
    "event.processing.failure.",
    "exactly.once.support",
    "executor.",
    "extended.headers.",
    "flush.lsn.source",
    "guardrail.",
    "heartbeat.",
    "include.schema.changes",
    "incremental.snapshot.",
    "internal.",
    "lsn.flush.",
    "max.",
    "name",
    "notification.",
    "offset.",
    "offsets.",
    "openlineage.",
    "poll.interval.ms",
    "publication.autocreate.mode",
    "publish.via.partition.root",
    "query.fetch.size",
    "read.only",
    "replica.identity.autoset.values",
    "retriable.restart.",
    "schema.history.",
    "schema.refresh.mode",
    "signal.",
    "slot.failover",
    "slot.max.retries",
    "slot.retry.",
    "snapshot.",
    "status.update.",
    "streaming.delay.ms",
    "tasks.max",
    "topic.cache.size",
    "topic.heartbeat.",
    "transaction.boundary",
    "xmin.fetch.",
});

// The settings of which only the default has an equal.
constexpr auto kDefaults = std::to_array<std::pair<const char*, const char*>>({
    {"binary.handling.mode", "bytes"},
    {"header.converter", "org.apache.kafka.connect.storage.simpleheaderconverter"},
    {"hstore.handling.mode", "json"},
    {"include.schema.comments", "false"},
    {"include.unknown.datatypes", "false"},
    {"interval.handling.mode", "numeric"},
    {"money.fraction.digits", "2"},
    {"skip.messages.without.change", "false"},
    {"table.ignore.builtin", "true"},
    {"topic.delimiter", "."},
    {"topic.naming.strategy", "io.debezium.schema.schematopicnamingstrategy"},
    {"topic.transaction", "transaction"},
    {"unavailable.value.placeholder", "__debezium_unavailable_value"},
});

// Connect fills in a value such as ${file:...} from elsewhere.
std::string TakeName(ConnectorSettings& settings, const std::string& name,
                     const std::string& absent) {
  std::string value = settings.Take(name).value_or(absent);
  if (value.find("${") == std::string::npos && !value.empty()) return value;
  settings.Refuse(name, "its value is not in the file; write it there");
  return "unknown";
}

void AdviseSource(ConnectorSettings& settings, const std::string& database) {
  const auto plain = [&](const char* name, const char* absent, const char* variable) {
    const std::string value = settings.Take(name).value_or(absent);
    return value.empty() || value.find("${") != std::string::npos ? variable : value;
  };
  const std::string user = plain("database.user", "", "${DATABASE_USER}");
  const std::string host = plain("database.hostname", "", "${DATABASE_HOST}");
  const std::string port = plain("database.port", "5432", "${DATABASE_PORT}");
  const std::optional<std::string> ssl = settings.Take("database.sslmode");
  settings.Advise(fmt::format("SOURCE is postgres://{}{}@{}:{}/{}{}", user,
                              settings.Take("database.password") ? ":${DATABASE_PASSWORD}" : "",
                              host, port, PercentEncode(database),
                              ssl ? "?sslmode=" + PercentEncode(*ssl) : ""));
}

void TranslateSlot(ConnectorSettings& settings, CreateChangefeed& feed) {
  if (settings.TakeWord("plugin.name", "decoderbufs") != "pgoutput")
    settings.Refuse("plugin.name",
                    "only a slot of pgoutput can be taken over; leave out slot and publication, "
                    "and the feed scans");
  if (settings.TakeWord("slot.drop.on.stop", "false") != "false")
    settings.Refuse("slot.drop.on.stop",
                    "the slot would go with the connector; set it to false first");
  if (const std::string mode = settings.TakeWord("snapshot.mode", "initial");
      mode == "initial_only" || mode == "always")
    settings.Refuse("snapshot.mode", "a feed that takes over a slot does not scan");
  feed.options.push_back({"slot", TakeName(settings, "slot.name", "debezium")});
  feed.options.push_back(
      {"publication", TakeName(settings, "publication.name", "dbz_publication")});
}

void TranslateEvents(ConnectorSettings& settings, CreateChangefeed& feed) {
  for (const auto& [name, option, usual] :
       {std::tuple("decimal.handling.mode", "decimal_handling", "precise"),
        std::tuple("time.precision.mode", "time_precision", "adaptive")}) {
    if (const std::string word = settings.TakeWord(name, usual); word != usual)
      feed.options.push_back({option, word});
  }
  if (settings.TakeWord("provide.transaction.metadata", "false") == "true")
    feed.options.push_back({"transaction_topic"});
  const std::string skipped = settings.TakeWord("skipped.operations", "t");
  const bool is_outbox = HasEnvelope(feed, "outbox");
  if (skipped != "none" && skipped.find_first_of(is_outbox ? "c" : "cud") != std::string::npos)
    settings.Refuse(
        "skipped.operations",
        "only truncates can be skipped; a WHERE with event_op() leaves out other changes");
  if (is_outbox) return;
  // Debezium sends nothing for a drop or a schema change.
  feed.options.push_back({"schema_change_policy", "nobackfill"});
  if (HasEnvelope(feed, "debezium_flat"))
    return settings.Advise(
        "flat records need a key, so give any table without one a feed of its own");
  if (skipped.find('t') != std::string::npos) feed.options.push_back({"on_truncate", "ignore"});
  feed.options.push_back({"on_drop", "ignore"});
  feed.options.push_back({"keyless", "inserts"});
}

void TranslateRest(ConnectorSettings& settings) {
  if (settings.TakeWord("heartbeat.interval.ms", "0") != "0")
    settings.Advise(
        "heartbeat.interval.ms is not needed, since a feed moves its slot on by itself; there is "
        "no heartbeat topic");
  if (settings.Take("message.prefix.include.list"))
    settings.Refuse("message.prefix.include.list", "logical decoding messages are not sent");
  settings.Take("message.prefix.exclude.list");
  if (!settings.TakeAll("topic.creation.").empty())
    settings.Advise(
        "topic.creation does not carry over: create each new table's topic beforehand, or it gets "
        "the broker's defaults");
  if (settings.Take("producer.override.partitioner.class"))
    settings.Refuse("producer.override.partitioner.class",
                    "keys are placed as by Kafka's own partitioner");
  if (!settings.TakeAll("producer.").empty())
    settings.Advise("give the sink's URI and kafka_sink_config what the producer's settings have");
  for (const auto& [name, usual] : kDefaults) {
    if (settings.TakeWord(name, usual) != usual)
      settings.Refuse(name, "only its default has an equal");
  }
  for (const std::string_view prefix : kHarmless) settings.TakeAll(prefix);
  for (const std::string& name : settings.NamesLeft()) {
    // A mask's name holds its salt.
    settings.Refuse(name.substr(0, name.find(".with.salt")),
                    name.starts_with("column.") && !name.starts_with("column.propagate")
                        ? "it has no equal, and the statement sends those columns as they are; see "
                          "hash_columns and exclude_columns"
                        : "it has no equal");
  }
}

}  // namespace

OptionSetting* FindOption(CreateChangefeed& feed, std::string_view name) {
  const auto found = std::ranges::find(feed.options, name, &OptionSetting::name);
  return found == feed.options.end() ? nullptr : &*found;
}

bool HasEnvelope(CreateChangefeed& feed, std::string_view envelope) {
  return FindOption(feed, "envelope")->value == envelope;
}

Result<CreateChangefeed> TranslateConnector(ConnectorSettings& settings) {
  if (!settings.Take("connector.class").value_or("").ends_with("PostgresConnector")) {
    return Error{"its connector.class is not Debezium's PostgresConnector",
                 "give the configuration of that connector"};
  }
  CreateChangefeed feed;
  const std::string database = TakeName(settings, "database.dbname", "");
  const std::string prefix =
      TakeName(settings, "topic.prefix", settings.Take("database.server.name").value_or(""));
  feed.sink_uri =
      fmt::format("{}://${{BROKERS}}?topic_prefix={}", kConnectorScheme, PercentEncode(prefix));
  AdviseSource(settings, database);
  TranslateTransforms(settings, feed);
  TranslateConverters(settings, feed);
  TranslateTables(settings, database, feed);
  TranslateEvents(settings, feed);
  TranslateSlot(settings, feed);
  TranslateRest(settings);
  return feed;
}

}  // namespace tidemark::cli
