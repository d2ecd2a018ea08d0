#include "spec/option_rules.h"

#include <fmt/format.h>

namespace tidemark {
namespace {

using enum Envelope;

Status Exclude(const OptionNames& given, std::initializer_list<std::string_view> names,
               std::string_view other) {
  for (const std::string_view name : names) {
    if (given.contains(name)) return Conflict(name, other);
  }
  return {};
}

Status CheckCsv(const Options& options, const OptionNames& given) {
  if (options.initial_scan != InitialScan::kOnly) {
    return Error{"CSV cannot say that a row was deleted, so it is for scans alone",
                 "add initial_scan='only', or use another format"};
  }
  return Exclude(given,
                 {"diff", "resolved", "envelope", "updated", "mvcc_timestamp", "key_in_value",
                  "topic_in_value", "shard_in_value", "headers_json_column_name", "partition_alg"},
                 "format=csv");
}

Status CheckAvro(const Options& options, const OptionNames& given) {
  const SinkClass sink = options.sink;
  if (sink == SinkClass::kStdout || sink == SinkClass::kWebhook) {
    return Error{fmt::format("Avro is binary, and {} takes text",
                             sink == SinkClass::kStdout ? "stdout" : "a webhook"),
                 "use format=json, or send the feed to Kafka, files or S3"};
  }
  if (sink == SinkClass::kStorage && !options.schema_registry.empty()) {
    return Error{"an Avro file holds its own schema", "remove confluent_schema_registry"};
  }
  if (sink != SinkClass::kStorage && sink != SinkClass::kNull && options.schema_registry.empty()) {
    return Error{"Avro messages need a schema registry",
                 "add confluent_schema_registry='http://host:8081'"};
  }
  if (options.envelope == kRow) return Conflict("envelope=row", "format=avro");
  if (options.envelope == kDebezium) return Conflict("envelope=debezium", "format=avro");
  if (options.enriched_schema) return Conflict("enriched_properties=schema", "format=avro");
  return Exclude(given, {"key_in_value", "topic_in_value"}, "format=avro");
}

Status CheckFormat(const Options& options, const OptionNames& given) {
  if (options.format != Format::kAvro) {
    TM_TRY(Exclude(given, {"confluent_schema_registry", "avro_schema_prefix"},
                   "a format other than avro"));
  }
  if (options.format == Format::kJson) return {};
  TM_TRY(Exclude(given, {"encode_json_value_null_as_object"}, "a format other than json"));
  return options.format == Format::kCsv ? CheckCsv(options, given) : CheckAvro(options, given);
}

// For an envelope that has no `before`. A query's event_op() reads it all the same.
Status CheckDiffIsRead(const Options& options, const OptionNames& given, std::string_view name) {
  return options.query == QueryKind::kNone ? Exclude(given, {"diff"}, name) : Status();
}

Status CheckMirror(const Options& options, const OptionNames& given) {
  const char* mirror = "a mirror, which copies rows and sends no messages";
  if (options.query != QueryKind::kNone) return Conflict("AS SELECT", mirror);
  if (options.schema_policy == SchemaPolicy::kNoBackfill) {
    return Error{"without backfills, a mirror would come to differ from its source",
                 "use schema_change_policy='backfill' or 'stop'"};
  }
  return Exclude(given,
                 {"format", "envelope", "updated", "mvcc_timestamp", "diff", "key_in_value",
                  "topic_in_value", "shard_in_value", "full_table_name", "unchanged_values",
                  "encode_json_value_null_as_object", "split_column_families"},
                 mirror);
}

Status CheckKeyless(const Options& options, const OptionNames& given, std::string_view name) {
  TM_TRY(CheckDiffIsRead(options, given, name));
  TM_TRY(Exclude(given, {"key_in_value", "topic_in_value", "shard_in_value"}, name));
  if (options.sink != SinkClass::kStorage && options.sink != SinkClass::kWebhook) return {};
  return Error{fmt::format("{} hold values alone, so {} would lose keys",
                           options.sink == SinkClass::kStorage ? "files" : "webhooks", name),
               "use envelope=wrapped or envelope=bare"};
}

Status CheckEnriched(const Options& options) {
  if (options.sink == SinkClass::kStorage) {
    return Error{"files do not take envelope=enriched",
                 "use envelope=wrapped or envelope=debezium"};
  }
  if (options.enriched_source || !(options.updated || options.mvcc_timestamp)) return {};
  return Error{"the enriched envelope keeps updated and mvcc_timestamp in its source block",
               "add enriched_properties='source'"};
}

Status CheckEnvelope(const Options& options, const OptionNames& given) {
  if (options.envelope != kEnriched) {
    TM_TRY(Exclude(given, {"enriched_properties"}, "an envelope other than enriched"));
  }
  switch (options.envelope) {
    case kWrapped:
      break;
    case kBare:
      return CheckDiffIsRead(options, given, "envelope=bare");
    case kRow:
      return CheckKeyless(options, given, "envelope=row");
    case kKeyOnly:
      TM_TRY(Exclude(given, {"updated", "mvcc_timestamp"}, "envelope=key_only"));
      return CheckKeyless(options, given, "envelope=key_only");
    case kEnriched:
      return CheckEnriched(options);
    case kDebezium:
      return Exclude(
          given,
          {"full_table_name", "headers_json_column_name", "encode_json_value_null_as_object"},
          "envelope=debezium");
  }
  return {};
}

}  // namespace

Error Conflict(std::string_view option, std::string_view other) {
  return {fmt::format("{} cannot be used with {}", option, other), "remove one of them"};
}

Status CheckMessageOptions(const Options& options, const OptionNames& given) {
  if (options.sink == SinkClass::kMirror) TM_TRY(CheckMirror(options, given));
  if (options.query != QueryKind::kNone) {
    TM_TRY(Exclude(given, {"split_column_families"}, "AS SELECT"));
  }
  TM_TRY(CheckFormat(options, given));
  return CheckEnvelope(options, given);
}

void ImplyMessageOptions(Options& options, const OptionNames& given) {
  const SinkClass sink = options.sink;
  const Envelope envelope = options.envelope;
  if (sink == SinkClass::kMirror) options.unchanged_values = UnchangedValues::kOmit;
  if (envelope == kDebezium && !given.contains("partition_alg")) {
    options.partitioning = Partitioning::kMurmur2;
  }
  if (options.format == Format::kCsv || envelope == kRow || envelope == kKeyOnly) return;
  // On stdout, Debezium's tombstones need a key beside the value.
  const bool names_topic =
      sink == SinkClass::kWebhook || (sink == SinkClass::kStdout && envelope != kDebezium);
  options.topic_in_value |= names_topic;
  options.key_in_value |= names_topic || sink == SinkClass::kStorage;
}

}  // namespace tidemark
