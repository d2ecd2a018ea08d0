#include "sql/option_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace tidemark {
namespace {

using Value = OptionSpec::Value;

size_t PositionOfWord(const OptionSpec& spec, std::string_view word) {
  const auto words = Split(spec.syntax, '|');
  return word.empty() ? 0 : std::ranges::find(words, word) - words.begin();
}

template <auto kMember, auto kValue = true>
Status Set(const OptionSpec& /*spec*/, std::string_view /*value*/, Options& options) {
  options.*kMember = kValue;
  return {};
}

// `kFirst` is the enum's value for the first word.
template <auto kMember, size_t kFirst = 0>
Status SetWord(const OptionSpec& spec, std::string_view value, Options& options) {
  using Enum = std::remove_reference_t<decltype(options.*kMember)>;
  options.*kMember = static_cast<Enum>(kFirst + PositionOfWord(spec, value));
  return {};
}

template <auto kMember>
Status SetText(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  options.*kMember = value;
  return {};
}

template <auto kMember>
Status SetDuration(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  TM_ASSIGN(options.*kMember, ParseDuration(value.empty() ? "0" : value));
  return {};
}

Status SetWalLimit(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  TM_ASSIGN(options.retained_wal_max, ParseBytesOrZero(value));
  return {};
}

Result<Timestamp> ParseTime(std::string_view text) {
  if (const auto timestamp = Timestamp::Parse(text)) return *timestamp;
  if (const auto date = Timestamp::ParseDate(text)) return *date;
  return Error{fmt::format("'{}' is not a timestamp", Abbreviate(text, 40)),
               "write '2031-05-28 20:26:40+02', or nanoseconds since 1970"};
}

template <auto kMember, auto kParse>
Status SetTime(const OptionSpec& /*spec*/, std::string_view value, Options& options) {
  TM_ASSIGN(options.*kMember, kParse(value));
  return {};
}

// JSON is the only format, and the table has checked the word.
Status SetFormat(const OptionSpec& /*spec*/, std::string_view /*value*/, Options& /*options*/) {
  return {};
}

template <auto kMember>
std::string Show(const OptionSpec& spec, const Options& options) {
  const auto& value = options.*kMember;
  using Member = std::remove_cvref_t<decltype(value)>;
  if constexpr (std::is_same_v<Member, bool>) {
    return value ? "on" : "off";
  } else if constexpr (std::is_enum_v<Member>) {
    return std::string(Split(spec.syntax, '|')[static_cast<size_t>(value)]);
  } else if constexpr (std::is_same_v<Member, std::string>) {
    return value;
  } else {
    return value ? value->ToString() : "";
  }
}

template <auto kMember>
constexpr OptionSpec Flag(std::string_view name, std::string_view meaning) {
  return {.name = name, .meaning = meaning, .apply = Set<kMember>, .fixed = Show<kMember>};
}

constexpr std::array kOptions{
    OptionSpec{.name = "envelope",
               .value = Value::kRequired,
               .syntax = "wrapped|bare|row|key_only",
               .meaning = "The shape of a message's value. Default: wrapped. Files take wrapped "
                          "and bare.",
               .apply = SetWord<&Options::envelope>,
               .fixed = Show<&Options::envelope>},
    OptionSpec{.name = "format",
               .value = Value::kRequired,
               .syntax = "json",
               .meaning = "The encoding of keys and values.",
               .apply = SetFormat},
    Flag<&Options::updated>("updated", "Adds the change's timestamp. Not with key_only."),
    OptionSpec{.name = "mvcc_timestamp",
               .meaning = "Adds the time when the row's version was written, which for a scanned "
                          "row is before updated. Not with key_only. Store only.",
               .only_from = SourceClass::kStore,
               .apply = Set<&Options::mvcc_timestamp>,
               .fixed = Show<&Options::mvcc_timestamp>},
    Flag<&Options::diff>("diff",
                         "Adds the row as it was before. Needs the wrapped envelope, and on "
                         "PostgreSQL REPLICA IDENTITY FULL."),
    Flag<&Options::key_in_value>(
        "key_in_value", "Adds the key to a wrapped or bare value. Always on for files and stdout."),
    Flag<&Options::topic_in_value>(
        "topic_in_value", "Adds the topic to a wrapped or bare value. Always on for stdout."),
    Flag<&Options::full_table_name>("full_table_name", "Names topics database.schema.table."),
    OptionSpec{.name = "resolved",
               .value = Value::kOptional,
               .syntax = "DURATION",
               .meaning = "Sends resolved timestamps, at least this far apart. With no value, one "
                          "at each checkpoint.",
               .apply = SetDuration<&Options::resolved>},
    OptionSpec{.name = "min_checkpoint_frequency",
               .value = Value::kRequired,
               .syntax = "DURATION",
               .meaning = "The least time between checkpoints, and so between resolved "
                          "timestamps. Default: 1s, or 10s for files, or resolved if that is "
                          "shorter. Values below 10ms count as 10ms.",
               .apply = SetDuration<&Options::checkpoint_interval>},
    OptionSpec{.name = "initial_scan",
               .value = Value::kOptional,
               .syntax = "yes|no|only",
               .meaning = "Whether to send the rows that exist at the start. With only, the feed "
                          "then ends, and needs no slot. Default: yes; no for tail, or with cursor "
                          "or slot.",
               .apply = SetWord<&Options::initial_scan>,
               .fixed = Show<&Options::initial_scan>},
    OptionSpec{.name = "no_initial_scan",
               .meaning = "The old spelling of initial_scan='no'.",
               .apply = Set<&Options::initial_scan, InitialScan::kNo>},
    OptionSpec{.name = "initial_scan_only",
               .meaning = "The old spelling of initial_scan='only'.",
               .apply = Set<&Options::initial_scan, InitialScan::kOnly>},
    OptionSpec{.name = "cursor",
               .value = Value::kRequired,
               .syntax = "TIMESTAMP",
               .meaning = "Starts after this time, which may also be like '-10s'. Store only.",
               .only_from = SourceClass::kStore,
               .apply = SetTime<&Options::cursor, ParsePastTime>},
    OptionSpec{.name = "end_time",
               .value = Value::kRequired,
               .syntax = "TIMESTAMP",
               .meaning = "Ends the feed once it has sent every change before this time.",
               .apply = SetTime<&Options::end_time, ParseTime>,
               .fixed = Show<&Options::end_time>},
    OptionSpec{.name = "unchanged_values",
               .value = Value::kRequired,
               .syntax = "fetch|omit|fail",
               .meaning = "For a large value that an update leaves out of the log: read it from "
                          "the table, leave it out, or stop. Default: fetch. PostgreSQL only.",
               .only_from = SourceClass::kPostgres,
               .apply = SetWord<&Options::unchanged_values>},
    OptionSpec{.name = "publication",
               .value = Value::kRequired,
               .syntax = "NAME",
               .meaning = "Reads through this existing publication, and never changes it. "
                          "PostgreSQL only.",
               .only_from = SourceClass::kPostgres,
               .apply = SetText<&Options::publication>,
               .fixed = Show<&Options::publication>},
    OptionSpec{.name = "slot",
               .value = Value::kRequired,
               .syntax = "NAME",
               .meaning = "Takes over this existing pgoutput slot, from where it stands. Needs "
                          "publication. PostgreSQL only.",
               .only_from = SourceClass::kPostgres,
               .apply = SetText<&Options::slot>,
               .fixed = Show<&Options::slot>},
    OptionSpec{.name = "on_error",
               .value = Value::kRequired,
               .syntax = "fail|pause",
               .meaning = "The state that a job takes at an error that no retry can mend. Both "
                          "keep its slot, and can be resumed. Default: fail.",
               .apply = SetWord<&Options::on_error>},
    OptionSpec{.name = "gc_protect_expires_after",
               .value = Value::kRequired,
               .syntax = "DURATION",
               .meaning = "Gives the feed up, and frees its source, once its checkpoint is this "
                          "old. At least 1s. Default: 0, which is never.",
               .apply = SetDuration<&Options::history_age_max>},
    OptionSpec{.name = "max_retained_wal",
               .value = Value::kRequired,
               .syntax = "SIZE",
               .meaning = "Gives the feed up, and drops its slot, once that keeps this much log. "
                          "Default: 0, which is never. PostgreSQL only.",
               .only_from = SourceClass::kPostgres,
               .apply = SetWalLimit},
    OptionSpec{.name = "compression",
               .value = Value::kRequired,
               .syntax = "gzip|zstd",
               .meaning = "Compresses data files.",
               .only_for = SinkClass::kStorage,
               .apply = SetWord<&Options::compression, 1>},
    OptionSpec{.name = "kafka_sink_config",
               .value = Value::kRequired,
               .syntax = "JSON",
               .meaning = "Sets the Kafka producer's batching, acks and compression.",
               .only_for = SinkClass::kKafka,
               .apply = SetText<&Options::kafka_sink_config>},
};

constexpr auto kClusterOnly = std::to_array<std::string_view>(
    {"execution_locality", "lagging_ranges_threshold", "lagging_ranges_polling_interval",
     "ignore_disable_changefeed_replication"});

constexpr auto kUnbuilt = std::to_array<std::string_view>({
    "avro_schema_prefix",
    "confluent_schema_registry",
    "dead_letter",
    "delivery",
    "encode_json_value_null_as_object",
    "enriched_properties",
    "extra_headers",

    "headers_json_column_name",
    "key_column",
    "metrics_label",
    "on_drop",

    "on_truncate",
    "partition_alg",
    "protect_data_from_gc_on_pause",
    "pubsub_sink_config",
    "schema_change_events",
    "schema_change_policy",
    "split_column_families",
    "unordered",
    "virtual_columns",
    "webhook_auth_header",
    "webhook_client_timeout",
    "webhook_sink_config",
});

}  // namespace

Result<Timestamp> ParsePastTime(std::string_view text) {
  if (!ConsumePrefix(text, "-")) return ParseTime(text);
  TM_ASSIGN(const Duration ago, ParseDuration(text));
  return Timestamp{Timestamp::Now().wall_nanos - ago.count()};
}

std::span<const OptionSpec> OptionTable() { return kOptions; }
std::span<const std::string_view> ClusterOnlyOptions() { return kClusterOnly; }
std::span<const std::string_view> UnbuiltOptions() { return kUnbuilt; }

}  // namespace tidemark
