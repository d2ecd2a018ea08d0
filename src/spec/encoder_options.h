#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tidemark {

// An enum's order is that of its words in the option table.
enum class Envelope : uint8_t { kWrapped, kBare, kRow, kKeyOnly, kEnriched, kDebezium };
enum class Format : uint8_t { kJson, kAvro, kCsv };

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
  // The server name in Debezium's messages, from the sink's topic_prefix. If this is empty, the
  // database's name is used.
  std::string debezium_name;
  bool is_sharded = false;
  uint32_t shard = 0;

  // Whether diff adds `before` to the value. In the other envelopes, diff only serves a query.
  bool sends_before() const {
    return diff && (envelope == Envelope::kWrapped || envelope == Envelope::kEnriched);
  }
  // Whether messages have the old row, by diff or by Debezium's own rules.
  bool shows_old_rows() const { return sends_before() || envelope == Envelope::kDebezium; }
};

}  // namespace tidemark
