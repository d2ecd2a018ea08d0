#include "spec/option_rules.h"

#include <fmt/format.h>
#include "spec/debezium_rules.h"

namespace tidemark {
namespace {

using enum Envelope;

Status CheckCsv(const Options& options, const OptionNames& given) {
  if (!options.source.is_scan_only()) {
    return Error{"CSV cannot say that a row was deleted, so it is for scans alone",
                 "add initial_scan='only', or use another format"};
  }
  return Exclude(given,
                 {"diff", "resolved", "envelope", "updated", "mvcc_timestamp", "key_in_value",
                  "topic_in_value", "shard_in_value", "headers_json_column_name", "partition_alg",
                  "key_column"},
                 "format=csv");
}

Status CheckAvro(const Options& options, const FeedEnds& ends, const OptionNames& given) {
  const SinkTraits::Avro avro = ends.sink.avro;
  if (avro == SinkTraits::Avro::kNever) {
    return Error{fmt::format("Avro is binary, and {} can take only text", ends.sink.name),
                 "use format=json, or send the feed to Kafka, files or S3"};
  }
  if (avro == SinkTraits::Avro::kInContainers && !options.encoder.schema_registry.empty()) {
    return Error{"an Avro file holds its own schema", "remove confluent_schema_registry"};
  }
  if (avro == SinkTraits::Avro::kWithRegistry && options.encoder.schema_registry.empty()) {
    return Error{"Avro messages need a schema registry",
                 "add confluent_schema_registry='http://host:8081'"};
  }
  if (options.encoder.envelope == kRow) return Conflict("envelope=row", "format=avro");
  if (options.encoder.enriched_schema) return Conflict("enriched_properties=schema", "format=avro");
  return Exclude(given, {"key_in_value", "topic_in_value"}, "format=avro");
}

Status CheckParquet(const FeedEnds& ends, const OptionNames& given) {
  if (!ends.sink.takes_parquet) {
    return Error{fmt::format("Parquet is a format of files, which {} cannot take", ends.sink.name),
                 "use format=json, or send the feed to files or S3"};
  }
  return Exclude(given, {"envelope", "topic_in_value"}, "format=parquet");
}

Status CheckFormat(const Options& options, const FeedEnds& ends, const OptionNames& given) {
  if (options.encoder.format != Format::kAvro) {
    TM_TRY(Exclude(given, {"confluent_schema_registry", "avro_schema_prefix"},
                   "a format other than avro"));
  }
  if (options.encoder.format == Format::kJson) return {};
  TM_TRY(Exclude(given, {"encode_json_value_null_as_object"}, "a format other than json"));
  if (options.encoder.format == Format::kParquet) return CheckParquet(ends, given);
  return options.encoder.format == Format::kCsv ? CheckCsv(options, given)
                                                : CheckAvro(options, ends, given);
}

// Refuses diff with an envelope that has no `before`, unless the feed has a query, whose event_op()
// uses the old row.
Status CheckDiffIsRead(const FeedEnds& ends, const OptionNames& given, std::string_view name) {
  return ends.query == QueryKind::kNone ? Exclude(given, {"diff"}, name) : Status();
}

Status CheckCopy(const Options& options, const FeedEnds& ends, const OptionNames& given) {
  const std::string copy =
      fmt::format("{}, which copies rows and sends no messages", CopyNoun(ends.sink));
  if (ends.query != QueryKind::kNone) return Conflict("AS SELECT", copy);
  if (options.source.virtual_columns == VirtualColumns::kNull)
    return Conflict("virtual_columns='null'", copy);
  if (options.source.schema_policy == SchemaPolicy::kNoBackfill) {
    return Error{fmt::format("without backfills, {} would come to differ from its source",
                             CopyNoun(ends.sink)),
                 "use schema_change_policy='backfill' or 'stop'"};
  }
  return Exclude(
      given,
      {"format", "envelope", "updated", "mvcc_timestamp", "diff", "key_in_value", "topic_in_value",
       "shard_in_value", "full_table_name", "unchanged_values", "encode_json_value_null_as_object",
       "split_column_families", "changes", "key_column", "unordered"},
      copy);
}

Status CheckNeedsKeys(const FeedEnds& ends, const OptionNames& given, std::string_view name) {
  TM_TRY(CheckDiffIsRead(ends, given, name));
  TM_TRY(Exclude(given, {"key_in_value", "topic_in_value", "shard_in_value"}, name));
  if (ends.sink.keys != SinkTraits::Keys::kInValue) return {};
  return Error{fmt::format("{} hold values alone, so {} would lose keys", ends.sink.name, name),
               "use envelope=wrapped or envelope=bare"};
}

Status CheckEnriched(const Options& options, const FeedEnds& ends) {
  if (ends.sink.enriched_label.empty()) {
    return Error{fmt::format("{} do not take envelope=enriched", ends.sink.name),
                 "use envelope=wrapped or envelope=debezium"};
  }
  if (options.encoder.enriched_source ||
      !(options.encoder.updated || options.encoder.mvcc_timestamp))
    return {};
  return Error{"the enriched envelope keeps updated and mvcc_timestamp in its source block",
               "add enriched_properties='source'"};
}

Status CheckEnvelope(const Options& options, const FeedEnds& ends, const OptionNames& given) {
  if (options.encoder.envelope != kEnriched) {
    TM_TRY(Exclude(given, {"enriched_properties"}, "an envelope other than enriched"));
  }
  switch (options.encoder.envelope) {
    case kWrapped:
      break;
    case kBare:
      return CheckDiffIsRead(ends, given, "envelope=bare");
    case kRow:
      return CheckNeedsKeys(ends, given, "envelope=row");
    case kKeyOnly:
      TM_TRY(Exclude(given, {"updated", "mvcc_timestamp"}, "envelope=key_only"));
      return CheckNeedsKeys(ends, given, "envelope=key_only");
    case kEnriched:
      return CheckEnriched(options, ends);
    case kDebezium:
    case kDebeziumFlat:
    case kOutbox:
      break;
  }
  return {};
}

Status CheckKeysAndOrder(const Options& options, const FeedEnds& ends, const OptionNames& given) {
  if (given.contains("key_column") && !given.contains("unordered")) {
    return Error{"with key_column, a row's changes may go to different partitions, in no order",
                 "add the option unordered"};
  }
  if (ends.sink.keys == SinkTraits::Keys::kInValue)
    TM_TRY(Exclude(given, {"key_column"}, ends.sink.name));
  if (given.contains("unordered")) TM_TRY(Exclude(given, {"resolved"}, "unordered"));
  if (options.source.changes == Changes::kNet || ends.source.has_each_change) return {};
  return Error{fmt::format("{} keeps only a transaction's last version of a row", ends.source.name),
               "remove changes=each"};
}

}  // namespace

Error Conflict(std::string_view option, std::string_view other) {
  return {fmt::format("{} cannot be used with {}", option, other), "remove one of them"};
}

std::string_view CopyNoun(const SinkTraits& sink) {
  return sink.takes == SinkTraits::Takes::kSnapshots ? "an Iceberg sink" : "a mirror";
}

Status Exclude(const OptionNames& given, std::initializer_list<std::string_view> names,
               std::string_view other) {
  for (const std::string_view name : names) {
    if (given.contains(name)) return Conflict(name, other);
  }
  return {};
}

Status CheckMessageOptions(const Options& options, const FeedEnds& ends, const OptionNames& given) {
  if (ends.sink.takes_rows()) TM_TRY(CheckCopy(options, ends, given));
  if (ends.query != QueryKind::kNone) {
    TM_TRY(Exclude(given, {"split_column_families"}, "AS SELECT"));
  }
  TM_TRY(CheckFormat(options, ends, given));
  TM_TRY(CheckDebeziumOptions(options, ends, given));
  TM_TRY(CheckKeysAndOrder(options, ends, given));
  return CheckEnvelope(options, ends, given);
}

void ImplyMessageOptions(Options& options, const FeedEnds& ends, const OptionNames& given) {
  using Keys = SinkTraits::Keys;
  const SinkTraits& sink = ends.sink;
  const Envelope envelope = options.encoder.envelope;
  if (sink.takes_rows()) options.source.unchanged_values = UnchangedValues::kOmit;
  if (options.encoder.is_debezium()) ImplyDebeziumOptions(options, ends, given);
  if (options.encoder.format >= Format::kCsv || envelope == kRow || envelope == kKeyOnly) return;
  // Debezium's tombstones have no value, so keys stay beside the value if the sink allows that.
  if (sink.keys == Keys::kEither && options.encoder.is_debezium()) return;
  options.encoder.key_in_value |= sink.keys != Keys::kBesideValue;
  options.encoder.topic_in_value |= !sink.carries_topics;
}

}  // namespace tidemark
