#include "spec/option_table.h"

#include <algorithm>
#include <array>

#include "spec/option_values.h"
#include "sql/time_literal.h"

namespace tidemark {
namespace {

namespace values = option_values;

using Value = OptionSpec::Value;
using Secret = OptionSpec::Secret;

constexpr std::string_view kKafka = "Kafka";
constexpr std::string_view kWebhook = "webhook";
constexpr std::string_view kPostgresOnly = "is for a PostgreSQL source only";
constexpr std::string_view kStoreOnly = "works on the embedded store only";

template <auto kMember>
constexpr OptionSpec Flag(std::string_view name, std::string_view meaning) {
  return {.name = name,
          .meaning = meaning,
          .apply = values::Set<kMember>,
          .fixed = values::Show<kMember>};
}

template <auto kMember>
constexpr OptionSpec Word(std::string_view name, std::string_view words, std::string_view meaning) {
  return {.name = name,
          .value = Value::kRequired,
          .syntax = words,
          .meaning = meaning,
          .apply = values::SetWord<kMember>,
          .fixed = values::Show<kMember>};
}

template <auto kMember>
constexpr OptionSpec Parsed(std::string_view name, std::string_view syntax,
                            std::string_view meaning) {
  return {.name = name,
          .value = Value::kRequired,
          .syntax = syntax,
          .meaning = meaning,
          .apply = values::SetParsed<kMember>,
          .fixed = values::ShowParsed<kMember>};
}

constexpr std::array kOptions{
    OptionSpec{.name = "name",
               .value = Value::kRequired,
               .syntax = "TEXT",
               .meaning = "Stands for the job's id in statements, the API, metrics and a file of "
                          "feeds. No two jobs of a server that have not ended share one.",
               .apply = values::SetName},
    OptionSpec{.name = "envelope",
               .value = Value::kRequired,
               .syntax = "wrapped|bare|row|key_only|enriched|debezium|debezium_flat|outbox",
               .meaning = "The shape of a message's value. Default: wrapped, or bare for a query.",
               .apply = values::SetWord<&EncoderOptions::envelope>,
               .fixed = values::Show<&EncoderOptions::envelope>},
    OptionSpec{.name = "format",
               .value = Value::kRequired,
               .syntax = "json|avro|csv|parquet",
               .meaning =
                   "The encoding of keys and values. Default: json. CSV needs initial_scan='only', "
                   "and Parquet is for files and S3.",
               .apply = values::SetWord<&EncoderOptions::format>,
               .fixed = values::Show<&EncoderOptions::format>},
    OptionSpec{.name = "enriched_properties",
               .value = Value::kRequired,
               .syntax = "LIST",
               .meaning = "Adds source, schema, or both with a comma, to the enriched envelope.",
               .apply = values::SetEnriched,
               .fixed = values::ShowEnriched},
    OptionSpec{.name = "confluent_schema_registry",
               .value = Value::kRequired,
               .syntax = "URL",
               .meaning = "Where Avro messages register their schemas. Files need none.",
               .apply = values::SetText<&EncoderOptions::schema_registry>,
               .secret = Secret::kInUri},
    OptionSpec{.name = "avro_schema_prefix",
               .value = Value::kRequired,
               .syntax = "TEXT",
               .meaning = "Starts the names of Avro subjects and records, and is their namespace.",
               .apply = values::SetText<&EncoderOptions::avro_schema_prefix>,
               .fixed = values::Show<&EncoderOptions::avro_schema_prefix>},
    Flag<&EncoderOptions::json_null_as_object>(
        "encode_json_value_null_as_object",
        "Writes a JSON null in a json or jsonb column as an object, to tell it from NULL."),
    Flag<&EncoderOptions::updated>("updated", "Adds the change's timestamp. Not with key_only."),
    OptionSpec{.name = "mvcc_timestamp",
               .meaning = "Adds the time when the row's version was written, which for a scanned "
                          "row is before updated. Not with key_only. Store only.",
               .only_from = kStoreOnly,
               .apply = values::Set<&EncoderOptions::mvcc_timestamp>,
               .fixed = values::Show<&EncoderOptions::mvcc_timestamp>},
    Flag<&EncoderOptions::diff>(
        "diff",
        "Adds the row as it was before. With bare, row or key_only, only for a "
        "query's event_op(). On "
        "PostgreSQL it needs REPLICA IDENTITY FULL."),
    Flag<&EncoderOptions::key_in_value>(
        "key_in_value", "Adds the key to a JSON value. Always on for files, webhooks and stdout."),
    Flag<&EncoderOptions::topic_in_value>(
        "topic_in_value", "Adds the topic to a JSON value. Always on for webhooks and stdout."),
    OptionSpec{.name = "shard_in_value",
               .meaning = "Adds the number of the row's shard to its value. SOURCE is 0.",
               .only_from = kPostgresOnly,
               .apply = values::Set<&EncoderOptions::shard_in_value>,
               .fixed = values::Show<&EncoderOptions::shard_in_value>},
    Flag<&TopicNaming::is_full>("full_table_name", "Names topics database.schema.table."),
    OptionSpec{.name = "changes",
               .value = Value::kRequired,
               .syntax = "net|each",
               .meaning = "One message for each key and transaction, or one for each change. "
                          "Default: net, or on PostgreSQL each for Debezium's envelopes.",
               .apply = values::SetWord<&SourceOptions::changes>},
    OptionSpec{.name = "keyless",
               .value = Value::kRequired,
               .syntax = "full|inserts",
               .meaning =
                   "Which tables without a key are followed: those with REPLICA IDENTITY FULL, or "
                   "also the inserts of the others. Default: full. PostgreSQL only.",
               .only_from = kPostgresOnly,
               .apply = values::SetWord<&SourceOptions::keyless>,
               .fixed = values::Show<&SourceOptions::keyless>},
    OptionSpec{.name = "virtual_columns",
               .value = Value::kRequired,
               .syntax = "omitted|null",
               .meaning =
                   "Whether PostgreSQL's virtual generated columns, which its log lacks, are "
                   "left out or sent as null. Default: omitted.",
               .apply = values::SetWord<&SourceOptions::virtual_columns>,
               .fixed = values::Show<&SourceOptions::virtual_columns>},
    OptionSpec{.name = "key_column",
               .value = Value::kRequired,
               .syntax = "COLUMN",
               .meaning = "Makes this column the message's key. Needs unordered, and on PostgreSQL "
                          "REPLICA IDENTITY FULL.",
               .apply = values::SetText<&EncoderOptions::key_column>,
               .fixed = values::Show<&EncoderOptions::key_column>},
    Flag<&FeedOptions::is_unordered>(
        "unordered", "Gives up the order of a row's changes, for key_column. Not with resolved."),
    Flag<&DebeziumOptions::has_schemas>(
        "connect_schemas",
        "Puts Kafka Connect's schema beside each JSON key and value of Debezium's envelopes."),
    OptionSpec{.name = "key_format",
               .value = Value::kRequired,
               .syntax = "json|json_schemas|string",
               .meaning = "The keys of Debezium's envelopes, where they are not written as the "
                          "values are. Only an outbox has strings.",
               .apply = values::SetChoice<&DebeziumOptions::key_converter>,
               .fixed = values::ShowChoice<&DebeziumOptions::key_converter>},
    Word<&DebeziumOptions::decimal_handling>("decimal_handling", "precise|double|string",
                                             "Debezium's decimal.handling.mode. Default: precise."),
    Word<&DebeziumOptions::time_precision>(
        "time_precision",
        "adaptive|adaptive_time_microseconds|connect|isostring|microseconds|nanoseconds",
        "Debezium's time.precision.mode. Default: adaptive."),
    Flag<&DebeziumOptions::omits_tombstones>(
        "no_tombstones", "Sends no tombstone after a delete in Debezium's envelope."),
    OptionSpec{.name = "partition_topics",
               .value = Value::kOptional,
               .syntax = "yes|no",
               .meaning = "Gives each partition a topic, in Debezium's envelopes. Default: no; but "
                          "with slot, as the publication has it. PostgreSQL only.",
               .only_from = kPostgresOnly,
               .apply = values::SetChoice<&SourceOptions::partition_topics>,
               .fixed = values::ShowChoice<&SourceOptions::partition_topics>},
    OptionSpec{
        .name = "transaction_topic",
        .meaning =
            "Adds Debezium's BEGIN and END messages, and its transaction block. PostgreSQL only.",
        .only_from = kPostgresOnly,
        .apply = values::Set<&SourceOptions::marks_transactions>,
        .fixed = values::Show<&SourceOptions::marks_transactions>},
    Word<&DebeziumOptions::flat_deletes>("flat_deletes",
                                         "tombstone|drop|rewrite|rewrite_with_tombstone",
                                         "What a delete is in debezium_flat. Default: tombstone, "
                                         "or rewrite for files and webhooks."),
    Parsed<&DebeziumOptions::flat_fields>("flat_fields", "LIST",
                                          "Fields of the event that debezium_flat adds to the row, "
                                          "as in 'op, source.ts_ms:committed'."),
    Parsed<&DebeziumOptions::flat_headers>("flat_headers", "LIST", "The same, as headers."),
    Parsed<&DebeziumOptions::outbox>(
        "outbox_config", "JSON",
        "The settings of Debezium's outbox event router, for envelope=outbox."),
    OptionSpec{.name = "exclude_columns",
               .value = Value::kRequired,
               .syntax = "LIST",
               .meaning = "Columns that never leave, as in 'staff.password, *.ssn'.",
               .apply = values::SetColumns<&RuleOptions::excluded>,
               .fixed = values::ShowColumns<&RuleOptions::excluded>},
    OptionSpec{
        .name = "hash_columns",
        .value = Value::kRequired,
        .syntax = "LIST",
        .meaning = "Columns that leave only as an HMAC-SHA-256, in keys too. Needs hash_key.",
        .apply = values::SetColumns<&RuleOptions::hashed>,
        .fixed = values::ShowColumns<&RuleOptions::hashed>},
    OptionSpec{.name = "hash_key",
               .value = Value::kRequired,
               .syntax = "TEXT",
               .meaning = "The secret of those hashes. With a new one, their tables start over.",
               .apply = values::SetText<&RuleOptions::hash_key>,
               .secret = Secret::kWhole},
    OptionSpec{.name = "filter",
               .value = Value::kRequired,
               .syntax = "view|events",
               .meaning =
                   "Whether a row that stops matching a WHERE is sent as a delete, or changes "
                   "that do not match are only dropped. Default: view.",
               .apply = values::SetWord<&RuleOptions::filter>},
    OptionSpec{.name = "resolved",
               .value = Value::kOptional,
               .syntax = "DURATION",
               .meaning = "Sends resolved timestamps, at least this far apart. With no value, one "
                          "at each checkpoint.",
               .apply = values::SetDuration<&FeedOptions::resolved>},
    OptionSpec{
        .name = "min_checkpoint_frequency",
        .value = Value::kRequired,
        .syntax = "DURATION",
        .meaning =
            "The least time between checkpoints, and so between resolved "
            "timestamps. Default: 1s, or 10s for files, or 30s for Iceberg, or resolved if that is "
            "shorter; a mirror or an exactly-once feed that has rows takes one every "
            "100ms. Values below 10ms count as 10ms. After a slow checkpoint, rows "
            "get as much time as it took, up to 1s.",
        .apply = values::SetDuration<&FeedOptions::checkpoint_interval>},
    OptionSpec{.name = "initial_scan",
               .value = Value::kOptional,
               .syntax = "yes|no|only",
               .meaning = "Whether to send the rows that exist at the start. With only, the feed "
                          "then ends, and needs no slot. Default: yes; no for tail, or with cursor "
                          "or slot.",
               .apply = values::SetWord<&SourceOptions::initial_scan>,
               .fixed = values::Show<&SourceOptions::initial_scan>},
    OptionSpec{.name = "no_initial_scan",
               .meaning = "The old spelling of initial_scan='no'.",
               .apply = values::Set<&SourceOptions::initial_scan, InitialScan::kNo>},
    OptionSpec{.name = "initial_scan_only",
               .meaning = "The old spelling of initial_scan='only'.",
               .apply = values::Set<&SourceOptions::initial_scan, InitialScan::kOnly>},
    OptionSpec{.name = "cursor",
               .value = Value::kRequired,
               .syntax = "TIMESTAMP",
               .meaning =
                   "Starts after this time, which may also be like '-10s'. On PostgreSQL, it "
                   "reaches as far back as a server's change log has the tables.",
               .apply = values::SetTime<&SourceOptions::cursor, ParsePastTime>},
    OptionSpec{.name = "end_time",
               .value = Value::kRequired,
               .syntax = "TIMESTAMP",
               .meaning = "Ends the feed once it has sent every change before this time.",
               .apply = values::SetTime<&SourceOptions::end_time, ParseTime>,
               .fixed = values::Show<&SourceOptions::end_time>},
    OptionSpec{.name = "unchanged_values",
               .value = Value::kRequired,
               .syntax = "fetch|omit|fail",
               .meaning = "For a large value that an update leaves out of the log: read it from "
                          "the table, leave it out, or stop. Default: fetch. PostgreSQL only.",
               .only_from = kPostgresOnly,
               .apply = values::SetWord<&SourceOptions::unchanged_values>},
    OptionSpec{.name = "catch_up",
               .value = Value::kRequired,
               .syntax = "auto|stream",
               .meaning = "Whether a feed that is far behind may read in bulk, from a temporary "
                          "copy of its slot. Default: auto. PostgreSQL only.",
               .only_from = kPostgresOnly,
               .apply = values::SetWord<&SourceOptions::catch_up>},
    OptionSpec{.name = "catch_up_workers",
               .value = Value::kRequired,
               .syntax = "N",
               .meaning = "How many of the server's processes may decode a backlog at once, from 1 "
                          "to 16. Each takes a free slot. Default: 2. PostgreSQL only.",
               .only_from = kPostgresOnly,
               .apply = values::SetCatchUpWorkers},
    OptionSpec{.name = "on_gap",
               .value = Value::kRequired,
               .syntax = "fail|rescan",
               .meaning =
                   "If the slot is gone, lost or ahead, or the log lacks the checkpoint: stop, "
                   "or start each table over with a truncate and a scan. Default: fail. "
                   "PostgreSQL only.",
               .only_from = kPostgresOnly,
               .apply = values::SetWord<&SourceOptions::on_gap>},
    OptionSpec{.name = "publication",
               .value = Value::kRequired,
               .syntax = "NAME",
               .meaning = "Reads through this existing publication, and never changes it. "
                          "PostgreSQL only.",
               .only_from = kPostgresOnly,
               .apply = values::SetText<&SourceOptions::publication>,
               .fixed = values::Show<&SourceOptions::publication>},
    OptionSpec{.name = "slot",
               .value = Value::kRequired,
               .syntax = "NAME",
               .meaning = "Takes over this existing pgoutput slot, from where it stands. Needs "
                          "publication. PostgreSQL only.",
               .only_from = kPostgresOnly,
               .apply = values::SetText<&SourceOptions::slot>,
               .fixed = values::Show<&SourceOptions::slot>},
    OptionSpec{
        .name = "on_truncate",
        .value = Value::kRequired,
        .syntax = "emit|ignore|fail",
        .meaning = "Whether a truncate is sent, is passed by, or stops the feed. Default: emit.",
        .apply = values::SetWord<&SourceOptions::on_truncate>},
    OptionSpec{
        .name = "on_drop",
        .value = Value::kRequired,
        .syntax = "emit|ignore|fail",
        .meaning = "The same, for a table or a partition that is dropped or leaves the targets.",
        .apply = values::SetWord<&SourceOptions::on_drop>},
    OptionSpec{.name = "schema_change_events",
               .value = Value::kRequired,
               .syntax = "default|column_changes",
               .meaning = "What schema_change_policy acts on: the schema changes that alter "
                          "existing rows, or also every added or renamed column.",
               .apply = values::SetWord<&SourceOptions::schema_events>},
    OptionSpec{.name = "schema_change_policy",
               .value = Value::kRequired,
               .syntax = "backfill|nobackfill|stop",
               .meaning = "At such a change: send the table's rows again, just go on, or stop. "
                          "Default: backfill.",
               .apply = values::SetWord<&SourceOptions::schema_policy>},
    OptionSpec{.name = "split_column_families",
               .meaning = "Sends each column family that a change writes by itself, on the topic "
                          "table.family. Store only.",
               .only_from = kStoreOnly,
               .apply = values::Set<&SourceOptions::splits_families>,
               .fixed = values::Show<&SourceOptions::splits_families>},
    OptionSpec{.name = "on_error",
               .value = Value::kRequired,
               .syntax = "fail|pause",
               .meaning = "The state that a job takes at an error that no retry can mend. Both "
                          "keep its slot, and can be resumed. Default: fail.",
               .apply = values::SetWord<&JobOptions::on_error>},
    OptionSpec{.name = "gc_protect_expires_after",
               .value = Value::kRequired,
               .syntax = "DURATION",
               .meaning = "Gives the feed up, and frees its source, once its checkpoint is this "
                          "old. At least 1s. Default: 0, which is never.",
               .apply = values::SetDuration<&JobOptions::history_age_max>},
    OptionSpec{.name = "max_retained_wal",
               .value = Value::kRequired,
               .syntax = "SIZE",
               .meaning = "Gives the feed up, and drops its slot, once that keeps this much log. "
                          "Default: 0, which is never. PostgreSQL only.",
               .only_from = kPostgresOnly,
               .apply = values::SetWalLimit},
    OptionSpec{.name = "compression",
               .value = Value::kRequired,
               .syntax = "gzip|zstd",
               .meaning = "Compresses data files, or a webhook's requests. Default: zstd for "
                          "Parquet and Iceberg, and otherwise none.",
               .only_for = "file, S3, Iceberg and webhook",
               .apply = values::SetWord<&SinkOptions::compression, 1>},
    OptionSpec{.name = "delivery",
               .value = Value::kRequired,
               .syntax = "at_least_once|exactly_once",
               .meaning = "With exactly_once, rows and their checkpoint commit in one Kafka "
                          "transaction, and a read_committed consumer sees no repeat.",
               .only_for = kKafka,
               .apply = values::SetWord<&SinkOptions::delivery>,
               .fixed = values::Show<&SinkOptions::delivery>},
    OptionSpec{.name = "kafka_sink_config",
               .value = Value::kRequired,
               .syntax = "JSON",
               .meaning = "Sets the Kafka producer's batching, acks and compression.",
               .only_for = kKafka,
               .apply = values::SetText<&SinkOptions::kafka_sink_config>},
    OptionSpec{.name = "partition_alg",
               .value = Value::kRequired,
               .syntax = "fnv-1a|murmur2",
               .meaning = "The hash that picks a key's Kafka partition. Default: fnv-1a, or "
                          "murmur2 with Debezium's envelopes.",
               .only_for = kKafka,
               .apply = values::SetWord<&SinkOptions::partitioning>,
               .fixed = values::Show<&SinkOptions::partitioning>},
    OptionSpec{
        .name = "headers_json_column_name",
        .value = Value::kRequired,
        .syntax = "COLUMN",
        .meaning = "Moves the members of this jsonb column from the value into Kafka headers.",
        .only_for = kKafka,
        .apply = values::SetText<&EncoderOptions::headers_column>,
        .fixed = values::Show<&EncoderOptions::headers_column>},
    OptionSpec{
        .name = "extra_headers",
        .value = Value::kRequired,
        .syntax = "JSON",
        .meaning =
            "An object of strings, sent as headers with every Kafka message or webhook request.",
        .only_for = "Kafka and webhook",
        .apply = values::SetText<&SinkOptions::extra_headers>,
        .secret = Secret::kWhole},
    OptionSpec{.name = "webhook_sink_config",
               .value = Value::kRequired,
               .syntax = "JSON",
               .meaning = "Sets a webhook's batching and retries.",
               .only_for = kWebhook,
               .apply = values::SetText<&SinkOptions::webhook_sink_config>},
    OptionSpec{.name = "webhook_auth_header",
               .value = Value::kRequired,
               .syntax = "TEXT",
               .meaning = "The whole value of a webhook's Authorization header.",
               .only_for = kWebhook,
               .apply = values::SetText<&SinkOptions::webhook_auth_header>,
               .secret = Secret::kWhole},
    OptionSpec{.name = "webhook_client_timeout",
               .value = Value::kRequired,
               .syntax = "DURATION",
               .meaning = "The longest that one webhook request may take. Default: 3s. With 0, "
                          "only a silent minute ends it.",
               .only_for = kWebhook,
               .apply = values::SetDuration<&SinkOptions::webhook_timeout>},
    OptionSpec{.name = "dead_letter",
               .value = Value::kRequired,
               .syntax = "URI",
               .meaning = "A second sink, for rows that the sink or the format can never take. "
                          "Without it, such a row stops the feed.",
               .apply = values::SetText<&JobOptions::dead_letter>,
               .secret = Secret::kInUri},
    OptionSpec{
        .name = "metrics_label",
        .value = Value::kRequired,
        .syntax = "TEXT",
        .meaning = "The scope under which its metrics count, of up to 128 bytes. Default: default.",
        .apply = values::SetMetricsLabel},
};

// ALTER cannot change these options, which say where the feed starts or ends, or where a key's
// messages or the checkpoints go.
constexpr auto kUnalterable = std::to_array<std::string_view>(
    {"cursor", "delivery", "end_time", "full_table_name", "initial_scan", "initial_scan_only",
     "keyless", "no_initial_scan", "partition_alg", "partition_topics", "publication", "slot",
     "virtual_columns"});

constexpr auto kClusterOnly = std::to_array<std::string_view>(
    {"execution_locality", "lagging_ranges_threshold", "lagging_ranges_polling_interval",
     "ignore_disable_changefeed_replication"});

constexpr auto kUnbuilt = std::to_array<std::string_view>({
    "protect_data_from_gc_on_pause",
    "pubsub_sink_config",
});

}  // namespace

bool IsAlterable(std::string_view option) { return std::ranges::count(kUnalterable, option) == 0; }

bool ChoosesStart(std::string_view option) {
  return option == "cursor" || option == "initial_scan" || option == "no_initial_scan";
}

std::span<const OptionSpec> OptionTable() { return kOptions; }
std::span<const std::string_view> ClusterOnlyOptions() { return kClusterOnly; }
std::span<const std::string_view> UnbuiltOptions() { return kUnbuilt; }

}  // namespace tidemark
