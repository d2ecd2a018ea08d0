#pragma once

#include <cstdint>
#include <string_view>

#include "base/units.h"

// What the options have to know about a sink or a source. Each kind states all of its traits in
// its registry row. None has a default, so a new trait makes each row decide.
namespace tidemark {

struct SinkTraits {
  enum class Takes : uint8_t {
    kMessages,
    kRows,       // Into a database, which alters and computes columns as the source does.
    kSnapshots,  // Rows too, into columnar files. Readers see them only at a resolved timestamp.
  };
  enum class Keys : uint8_t {
    kBesideValue,
    kInValue,  // The sink holds values alone.
    kEither,   // In the value, unless the envelope has no room for it there.
  };
  enum class Avro : uint8_t { kNever, kWithRegistry, kInContainers, kEither };

  // A plural or a proper name, for errors. ALTER can move a feed only between sinks of one name.
  std::string_view name;
  Takes takes;
  bool keeps_output;  // False if the sink discards what it is given.
  // The sink always keeps checkpoints. Another may keep them under the option delivery.
  bool keeps_checkpoints;
  bool can_be_fenced;      // The sink refuses the writes of a worker that has lost its lease.
  bool keeps_order;        // False if a write that has timed out may arrive after later ones.
  bool holds_until_flush;  // Consumers see most rows only once the feed flushes.
  Keys keys;
  bool carries_topics;  // Consumers can tell a message's topic without its value.
  Avro avro;            // Every sink of messages takes JSON and CSV.
  bool takes_parquet;
  // The value of changefeed_sink in the enriched envelope. Empty if the sink does not take that
  // envelope.
  std::string_view enriched_label;
  std::string_view options;      // The sink-specific options that it takes, separated by spaces.
  Duration checkpoint_interval;  // The default of min_checkpoint_frequency.
  // The sink's Destination may grant access, so only its checksum is saved. RedactUri has to know
  // such a scheme too, since it also sees URIs that name no sink.
  bool has_secret_address;

  bool takes_rows() const { return takes != Takes::kMessages; }
};

struct SourceTraits {
  std::string_view name;     // For errors.
  std::string_view options;  // The source-specific options that it takes, separated by spaces.
  // For messages: the source's words for a feed's hold, and for all that a feed creates there.
  std::string_view hold_noun;
  std::string_view objects_noun;
  bool can_repeat_snapshot;  // A later attempt can read the tables as an earlier one saw them.
  bool keys_are_in_order;    // Changes to different keys come in the order of their commits.
  bool omits_unchanged_values;
  bool has_families;
  bool has_each_change;  // It knows more of a transaction than the rows that it leaves.
};

}  // namespace tidemark
