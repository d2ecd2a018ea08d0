#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "row/table.h"
#include "spec/targets.h"

namespace tidemark {

// An enum's order is that of its words in the option table.
enum class Envelope : uint8_t { kWrapped, kBare, kRow, kKeyOnly, kEnriched, kDebezium };
enum class Format : uint8_t { kJson, kAvro, kCsv };
enum class Partitioning : uint8_t { kFnv1a, kMurmur2 };
enum class InitialScan : uint8_t { kYes, kNo, kOnly };
enum class UnchangedValues : uint8_t { kFetch, kOmit, kFail };
enum class CatchUp : uint8_t { kAuto, kStream };
enum class OnGap : uint8_t { kFail, kRescan };
enum class Delivery : uint8_t { kAtLeastOnce, kExactlyOnce };
enum class OnError : uint8_t { kFail, kPause };
enum class OnRemoval : uint8_t { kEmit, kIgnore, kFail };
enum class SchemaEvents : uint8_t { kDefault, kColumnChanges };
enum class SchemaPolicy : uint8_t { kBackfill, kNoBackfill, kStop };
enum class Compression : uint8_t { kNone, kGzip, kZstd };

// What the options need to know about a sink.
enum class SinkClass : uint8_t {
  kStdout,
  kNull,
  kStorage,
  kKafka,
  kClient,
  kWebhook,
  kSqlLog,
  kMirror
};
enum class SourceClass : uint8_t { kPostgres, kStore };

enum class QueryKind : uint8_t { kNone, kPlain, kWithPrevious };

// A feed's options, checked, with every default and implied value filled in.
struct Options {
  Envelope envelope = Envelope::kWrapped;
  bool updated = false;
  bool mvcc_timestamp = false;
  bool diff = false;
  bool key_in_value = false;
  bool topic_in_value = false;
  bool shard_in_value = false;
  bool topic_in_header = false;  // Of each message whose value does not have it.
  bool full_table_name = false;
  std::optional<Duration> resolved;
  Duration checkpoint_interval{};
  Duration commit_interval{};  // How long rows wait for a checkpoint that makes them visible.
  InitialScan initial_scan = InitialScan::kYes;
  std::optional<Timestamp> cursor;
  std::optional<Timestamp> end_time;
  UnchangedValues unchanged_values = UnchangedValues::kFetch;
  CatchUp catch_up = CatchUp::kAuto;
  OnGap on_gap = OnGap::kFail;
  std::string slot;         // Empty: the feed makes its own.
  std::string publication;  // Likewise.
  Compression compression = Compression::kNone;
  Delivery delivery = Delivery::kAtLeastOnce;
  std::string kafka_sink_config;
  Partitioning partitioning = Partitioning::kFnv1a;
  std::string extra_headers;
  std::string headers_column;
  std::string webhook_sink_config;
  std::string webhook_auth_header;
  Duration webhook_timeout = std::chrono::seconds(3);
  std::string dead_letter;

  Format format = Format::kJson;
  bool json_null_as_object = false;
  bool enriched_source = false;
  bool enriched_schema = false;
  std::string schema_registry;
  std::string avro_schema_prefix;
  std::string debezium_name;  // From the sink's topic_prefix. Empty: the database's name.

  OnRemoval on_truncate = OnRemoval::kEmit;
  OnRemoval on_drop = OnRemoval::kEmit;
  SchemaEvents schema_events = SchemaEvents::kDefault;
  SchemaPolicy schema_policy = SchemaPolicy::kBackfill;
  bool splits_families = false;
  QueryKind query = QueryKind::kNone;

  SinkClass sink = SinkClass::kNull;
  SourceClass source = SourceClass::kPostgres;
  // Each shard has a pipeline of its own into the sink, and none of them sends resolved messages.
  bool is_sharded = false;
  uint32_t shard = 0;
  // The pipeline may move to another worker while this one lives on, and has to be fenced then.
  bool is_leased = false;

  // Names all of a table version that its keys' bytes depend on, apart from their values.
  std::string (*key_form)(const TableVersion&, const Options&) = nullptr;

  std::string metrics_label = "default";
  OnError on_error = OnError::kFail;
  // Past either, the feed is given up. Zero is no limit.
  Duration history_age_max{};
  size_t retained_wal_max = 0;

  bool wants_before() const { return diff || envelope == Envelope::kDebezium; }
  // In the other envelopes, diff only serves a query.
  bool sends_before() const {
    return diff && (envelope == Envelope::kWrapped || envelope == Envelope::kEnriched);
  }
  // Whether the sink gets rows beside their messages: to apply, to set aside, or to name.
  bool keeps_rows() const {
    return sink == SinkClass::kMirror || !dead_letter.empty() || format != Format::kJson ||
           enriched_schema;
  }
  // PostgreSQL's snapshot ends with its attempt, and no stream tells what has changed since. So
  // once a row is out, the feed cannot restart.
  bool reads_one_snapshot() const {
    return initial_scan == InitialScan::kOnly && source == SourceClass::kPostgres;
  }
  bool is_transactional() const { return delivery == Delivery::kExactlyOnce; }
  // Whether rows go in Kafka transactions only for the fence, so that each flush commits.
  bool commits_at_flush() const {
    return is_leased && sink == SinkClass::kKafka && !is_transactional();
  }
  // Whether the sink is a CheckpointKeeper.
  bool keeps_checkpoints() const { return sink == SinkClass::kMirror || is_transactional(); }
  // Whether a scan that ends early may leave rows in the sink that a second scan would not correct.
  // A sink that keeps checkpoints commits the scan as a whole.
  bool can_leave_partial_scan() const {
    return reads_one_snapshot() && !keeps_checkpoints() && sink != SinkClass::kNull;
  }
  bool has_limits() const { return history_age_max != Duration::zero() || retained_wal_max != 0; }
};

// An option as the user wrote it.
struct OptionSetting {
  std::string name;
  std::optional<std::string> value;
};

// Checks one setting on its own.
Status CheckOption(const OptionSetting& setting);
Status CheckOptionName(std::string_view name);

// Checks the settings together and against the sink and the source. Logs a notice for any that
// has no effect.
Result<Options> ResolveOptions(const std::vector<OptionSetting>& settings, SinkClass sink,
                               SourceClass source = SourceClass::kPostgres,
                               QueryKind query = QueryKind::kNone);

Status CheckFamilies(const Targets& targets, const Options& options);

// `setting` without its secrets.
OptionSetting RedactOption(OptionSetting setting);

// A table's topic, before its sink adds a prefix or escapes it.
std::string TopicOf(const TablePath& table, const Options& options);

// The options that a feed keeps for its whole life, by name, where they differ from the default.
std::map<std::string, std::string> FixedOptions(const Options& options);

std::string OptionsHelp();
// For the test that writes the reference.
std::string OptionsMarkdown();

}  // namespace tidemark
