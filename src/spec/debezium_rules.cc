#include "spec/debezium_rules.h"

#include <fmt/core.h>

namespace tidemark {
namespace {

using SinkKeys = SinkTraits::Keys;

Status CheckRemovals(const Options& options, const OptionNames& given, std::string_view name) {
  for (const auto& [option, policy] : {std::pair("on_truncate", options.source.on_truncate),
                                       std::pair("on_drop", options.source.on_drop)}) {
    if (policy != OnRemoval::kEmit || !given.contains(option)) continue;
    return Error{fmt::format("{} has no message for a truncate or a drop", name),
                 fmt::format("write {}='ignore' or 'fail'", option)};
  }
  return {};
}

Status CheckFlat(const Options& options, const FeedEnds& ends, const OptionNames& given) {
  const char* name = "envelope=debezium_flat";
  TM_TRY(Exclude(given, {"key_in_value", "no_tombstones"}, name));
  TM_TRY(CheckRemovals(options, given, name));
  if (ends.sink.options.find("headers_json_column_name") == std::string_view::npos)
    TM_TRY(Exclude(given, {"flat_headers"}, ends.sink.name));
  const FlatDeletes deletes = options.encoder.debezium.flat_deletes;
  if (ends.sink.keys != SinkKeys::kInValue || !given.contains("flat_deletes") ||
      deletes == FlatDeletes::kDrop || deletes == FlatDeletes::kRewrite) {
    return {};
  }
  return Error{fmt::format("{} hold values alone, and a tombstone has none", ends.sink.name),
               "use flat_deletes='rewrite'"};
}

Status CheckOutbox(const Options& options, const FeedEnds& ends, const OptionNames& given) {
  const char* name = "envelope=outbox";
  if (!ends.source.has_each_change) {
    return Error{fmt::format("{} keeps no row that one transaction inserts and deletes, so an "
                             "outbox would lose events",
                             ends.source.name),
                 "use envelope=outbox on PostgreSQL"};
  }
  if (ends.sink.keys == SinkKeys::kInValue) {
    return Error{fmt::format("{} hold values alone, so {} would lose keys", ends.sink.name, name),
                 "send the feed to Kafka"};
  }
  if (given.contains("changes") && options.source.changes == Changes::kNet)
    return Conflict("changes=net", name);
  TM_TRY(Exclude(given,
                 {"diff", "key_in_value", "mvcc_timestamp", "no_tombstones", "partition_topics",
                  "shard_in_value", "topic_in_value", "updated"},
                 name));
  TM_TRY(CheckRemovals(options, given, name));
  const EncoderOptions& encoder = options.encoder;
  if (encoder.debezium.outbox.expands_json && encoder.value_converter() != Converter::kJson)
    return Conflict("table.expand.json.payload", "a format that has schemas");
  if (encoder.debezium.outbox.is_raw && given.contains("key_format"))
    TM_TRY(Exclude(given, {"connect_schemas"}, "a raw payload and key_format"));
  if (encoder.debezium.outbox.is_raw && ends.sink.keys != SinkKeys::kBesideValue)
    return Conflict("a raw payload", ends.sink.name);
  return {};
}

}  // namespace

Status CheckDebeziumOptions(const Options& options, const FeedEnds& ends,
                            const OptionNames& given) {
  const EncoderOptions& encoder = options.encoder;
  if (encoder.envelope != Envelope::kDebeziumFlat) {
    TM_TRY(Exclude(given, {"flat_deletes", "flat_fields", "flat_headers"},
                   "an envelope other than debezium_flat"));
  }
  if (encoder.envelope != Envelope::kOutbox)
    TM_TRY(Exclude(given, {"outbox_config"}, "an envelope other than outbox"));
  if (!encoder.is_debezium()) {
    return Exclude(given,
                   {"connect_schemas", "decimal_handling", "key_format", "no_tombstones",
                    "partition_topics", "time_precision", "transaction_topic"},
                   "an envelope other than Debezium's");
  }
  TM_TRY(Exclude(given,
                 {"avro_schema_prefix", "encode_json_value_null_as_object", "full_table_name",
                  "headers_json_column_name", "key_column"},
                 "Debezium's envelopes"));
  if (encoder.format == Format::kAvro) TM_TRY(Exclude(given, {"connect_schemas"}, "format=avro"));
  if (ends.sink.keys != SinkKeys::kBesideValue)
    TM_TRY(Exclude(given, {"key_format"}, ends.sink.name));
  if (encoder.key_converter() == Converter::kString && encoder.envelope != Envelope::kOutbox)
    return Conflict("key_format=string", "an envelope other than outbox");
  if (given.contains("changes") && options.source.changes == Changes::kNet) {
    TM_TRY(Exclude(given, {"transaction_topic"}, "changes=net"));
    if (options.source.partition_topics == true) return Conflict("partition_topics", "changes=net");
  }
  if (encoder.envelope == Envelope::kDebezium) return {};
  return encoder.envelope == Envelope::kOutbox ? CheckOutbox(options, ends, given)
                                               : CheckFlat(options, ends, given);
}

void ImplyDebeziumOptions(Options& options, const FeedEnds& ends, const OptionNames& given) {
  const Envelope envelope = options.encoder.envelope;
  SourceOptions& source = options.source;
  if (!given.contains("partition_alg")) options.sink.partitioning = Partitioning::kMurmur2;
  if (!given.contains("changes") && ends.source.has_each_change) source.changes = Changes::kEach;
  if (envelope == Envelope::kDebezium) return;
  if (!given.contains("on_truncate")) source.on_truncate = OnRemoval::kIgnore;
  if (!given.contains("on_drop")) source.on_drop = OnRemoval::kIgnore;
  if (envelope == Envelope::kDebeziumFlat) {
    if (ends.sink.keys == SinkKeys::kInValue && !given.contains("flat_deletes"))
      options.encoder.debezium.flat_deletes = FlatDeletes::kRewrite;
    return;
  }
  // A backfill or a fetch would send old events again.
  if (!given.contains("schema_change_policy")) source.schema_policy = SchemaPolicy::kNoBackfill;
  if (!given.contains("unchanged_values")) source.unchanged_values = UnchangedValues::kOmit;
}

}  // namespace tidemark
