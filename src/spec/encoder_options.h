#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include "spec/debezium_options.h"

namespace tidemark {

// An enum's order is that of its words in the option table.
enum class Envelope : uint8_t {
  kWrapped,
  kBare,
  kRow,
  kKeyOnly,
  kEnriched,
  kDebezium,
  kDebeziumFlat,
  kOutbox
};
enum class Format : uint8_t { kJson, kAvro, kCsv, kParquet };

// The part of a feed's options that says what its messages look like.
struct EncoderOptions {
  Envelope envelope = Envelope::kWrapped;
  bool updated = false;
  bool mvcc_timestamp = false;
  bool diff = false;
  bool key_in_value = false;
  bool topic_in_value = false;
  bool shard_in_value = false;
  Format format = Format::kJson;
  bool json_null_as_object = false;
  bool enriched_source = false;
  bool enriched_schema = false;
  std::string headers_column;
  std::string schema_registry;
  std::string avro_schema_prefix;
  std::string key_column;
  DebeziumOptions debezium;

  // The rest follows from the sink, the source and the other options.
  bool makes_messages = true;    // False for a sink that takes rows.
  bool topic_in_header = false;  // A header names the topic of each message whose value does not.
  bool has_tombstones = true;    // The sink can take a key with no value.
  bool mixes_topics = false;     // The sink puts all tables into one stream, and names none.
  bool has_resolved = false;     // The feed sends resolved messages.
  bool embeds_schemas = false;   // Avro goes to container files, and not through a registry.
  // Every Avro schema has the field for unavailable columns, in place of a second schema with it.
  bool always_names_unavailable = false;
  std::string_view sink_label = "null";  // The enriched envelope's changefeed_sink.
  bool has_each_change = false;          // A key may have several messages with one timestamp.
  bool is_sharded = false;
  uint32_t shard = 0;

  bool is_debezium() const { return envelope >= Envelope::kDebezium; }
  bool has_room_for_before() const {
    return envelope == Envelope::kWrapped || envelope == Envelope::kEnriched;
  }
  // Whether diff adds `before` to the value. In the other envelopes, diff only serves a query.
  bool sends_before() const { return diff && has_room_for_before(); }
  // Whether the encoder uses the old row: for diff, for a delete's key, or by Debezium's own rules.
  bool shows_old_rows() const { return sends_before() || is_debezium() || !key_column.empty(); }

  Converter value_converter() const {
    if (debezium.outbox.is_raw) return Converter::kString;
    if (format == Format::kAvro) return Converter::kAvro;
    return debezium.has_schemas ? Converter::kJsonWithSchemas : Converter::kJson;
  }
  Converter key_converter() const {
    return debezium.key_converter.value_or(format == Format::kAvro ? Converter::kAvro
                                                                   : value_converter());
  }
  // Whether a JSON value is the `payload` beside its `schema`.
  bool wraps_payloads() const { return enriched_schema || debezium.has_schemas; }
};

}  // namespace tidemark
