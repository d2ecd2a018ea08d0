#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// The options of Debezium's three envelopes.
namespace tidemark {

// The kind of sink that a connector writes to.
inline constexpr std::string_view kConnectorScheme = "kafka";

// An enum's order is that of its words in the option table.
enum class DecimalHandling : uint8_t { kPrecise, kDouble, kString };
enum class TimePrecision : uint8_t {
  kAdaptive,
  kAdaptiveTimeMicroseconds,
  kConnect,
  kIsoString,
  kMicroseconds,
  kNanoseconds,
};
enum class FlatDeletes : uint8_t { kTombstone, kDrop, kRewrite, kRewriteWithTombstone };
// How Kafka Connect turns a key or a value into bytes.
enum class Converter : uint8_t { kJson, kJsonWithSchemas, kString, kAvro };

// What an event says beside its rows, in the order of kEventFieldPaths.
enum class EventField : uint8_t {
  kVersion,
  kConnector,
  kName,
  kCommitMillis,
  kSnapshot,
  kDatabase,
  kSequence,
  kCommitMicros,
  kCommitNanos,
  kSchema,
  kTable,
  kXid,
  kLsn,
  kXmin,
  kTransactionId,
  kTotalOrder,
  kTableOrder,
  kOperation,
  kMillis,
  kMicros,
  kNanos,
  // Debezium has none of the rest.
  kUpdated,
  kWritten,
  kSeq,
  kShard,
  kTopic,
};

inline constexpr auto kEventFieldPaths =
    std::to_array<std::string_view>({"source.version",
                                     "source.connector",
                                     "source.name",
                                     "source.ts_ms",
                                     "source.snapshot",
                                     "source.db",
                                     "source.sequence",
                                     "source.ts_us",
                                     "source.ts_ns",
                                     "source.schema",
                                     "source.table",
                                     "source.txId",
                                     "source.lsn",
                                     "source.xmin",
                                     "transaction.id",
                                     "transaction.total_order",
                                     "transaction.data_collection_order",
                                     "op",
                                     "ts_ms",
                                     "ts_us",
                                     "ts_ns",
                                     "source.ts_hlc",
                                     "source.mvcc_timestamp",
                                     "source.seq",
                                     "shard",
                                     "topic"});

// The last part of the field's path.
std::string_view NameOf(EventField field);

struct AddedField {
  EventField field = EventField::kOperation;
  std::string name;
};

// The value of flat_fields or flat_headers.
struct AddedFields {
  static Result<AddedFields> Parse(std::string_view text);

  std::string text;
  std::vector<AddedField> list;
};

// The value of outbox_config.
struct OutboxConfig {
  struct Placement {
    std::string column;
    bool is_header = true;
    std::string name;
  };

  static Result<OutboxConfig> Parse(std::string_view json);

  std::string text;
  std::string id_column = "id";
  std::string key_column = "aggregateid";
  std::string payload_column = "payload";
  std::string route_column = "aggregatetype";
  std::string timestamp_column;
  std::string topic = "outbox.event.${routedByValue}";
  std::vector<Placement> placements;
  bool expands_json = false;
  bool keeps_json_nulls = false;
  bool sends_tombstones = false;  // For an empty payload.
  bool is_raw = false;            // The value is the payload's own bytes.

  bool has_envelope() const;
  std::string TopicFor(std::string_view route) const;
};

struct DebeziumOptions {
  bool has_schemas = false;
  std::optional<Converter> key_converter;  // Unset if keys are written as values are.
  DecimalHandling decimal_handling = DecimalHandling::kPrecise;
  TimePrecision time_precision = TimePrecision::kAdaptive;
  bool omits_tombstones = false;
  FlatDeletes flat_deletes = FlatDeletes::kTombstone;
  AddedFields flat_fields;
  AddedFields flat_headers;
  OutboxConfig outbox;
  // The sink's topic_prefix, which stands for Debezium's topic.prefix. If it is empty, the
  // database's name is used.
  std::string name;
};

}  // namespace tidemark
