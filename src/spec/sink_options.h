#pragma once

#include <cstdint>
#include <string>

#include "base/units.h"
#include "spec/source_options.h"

namespace tidemark {

// An enum's order is that of its words in the option table.
enum class Compression : uint8_t { kNone, kGzip, kZstd };
enum class Delivery : uint8_t { kAtLeastOnce, kExactlyOnce };
enum class Partitioning : uint8_t { kFnv1a, kMurmur2 };

// What a feed has opened a sink for.
enum class SinkRole : uint8_t {
  kRows,
  kDeadLetters,
  kResolved,  // The resolved messages of a feed whose shards each have a sink for their rows.
};

// The part of a feed's options that its sink is given.
struct SinkOptions {
  Compression compression = Compression::kNone;
  Delivery delivery = Delivery::kAtLeastOnce;
  std::string kafka_sink_config;
  Partitioning partitioning = Partitioning::kFnv1a;
  std::string extra_headers;
  std::string webhook_sink_config;
  std::string webhook_auth_header;
  Duration webhook_timeout = std::chrono::seconds(3);

  // The rest follows from the source and the other options.
  SinkRole role = SinkRole::kRows;
  OnRemoval on_truncate = OnRemoval::kEmit;
  OnRemoval on_drop = OnRemoval::kEmit;
  bool is_scan_only = false;
  // The feed cannot restart once it has sent a row, so the sink should wait out its own faults.
  bool reads_one_snapshot = false;
  bool keys_are_in_order = true;  // Changes to different keys come in the order of their commits.
  bool is_sharded = false;
  uint32_t shard = 0;
  bool is_leased = false;  // The feed's last owner may still be writing, and has to be fenced.

  bool is_transactional() const {
    return delivery == Delivery::kExactlyOnce && role == SinkRole::kRows;
  }
  // Whether a sink has to be reached again before `next` may replace these options.
  bool NeedsCheckFor(const SinkOptions& next) const {
    return kafka_sink_config != next.kafka_sink_config || extra_headers != next.extra_headers ||
           webhook_sink_config != next.webhook_sink_config ||
           webhook_auth_header != next.webhook_auth_header;
  }
  // Returns the options for the dead letters' sink, to which the user's options do not apply.
  SinkOptions ForDeadLetters() const {
    return {.role = SinkRole::kDeadLetters,
            .is_scan_only = reads_one_snapshot,
            .reads_one_snapshot = reads_one_snapshot,
            .is_sharded = is_sharded,
            .shard = shard,
            .is_leased = is_leased};
  }
};

}  // namespace tidemark
