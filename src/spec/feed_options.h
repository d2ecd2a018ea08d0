#pragma once

#include <optional>

#include "base/timestamp.h"
#include "base/units.h"
#include "spec/rule_options.h"

namespace tidemark {

// The part of a feed's options that its aggregators and its frontier are given.
struct FeedOptions {
  bool is_unordered = false;
  std::optional<Duration> resolved;
  Duration checkpoint_interval{};

  // The rest follows from the sink, the source and the other options.
  Duration commit_interval{};  // How long rows wait for a checkpoint that makes them visible.
  ProjectionOptions projection;
  Timestamp created;  // When the job was created.
  // If set, a sink that keeps checkpoints gets them sealed with this. See feed/seal.h.
  std::string seal;
  bool sink_takes_rows = false;
  bool commits_snapshots = false;  // The sink shows only the rows of a resolved timestamp.
  // Batches keep their rows beside the messages, so that the sink can apply a row, set it aside, or
  // name it in an error.
  bool keeps_rows = false;
  bool has_text_messages = true;
  bool has_dead_letters = false;
  bool routes_all_rows = false;  // The encoder chooses each message's topic, so no table has one.
  bool sends_drops = true;
  bool is_sharded = false;  // The job's owner sends the resolved messages, and no shard does.
  // A sink that keeps checkpoints commits the initial scan as a whole, or not at all.
  bool commits_scan_whole = false;
  // A scan that ends early cannot be resumed, so the rows that the sink still holds are dropped.
  bool discards_broken_scan = false;
};

}  // namespace tidemark
