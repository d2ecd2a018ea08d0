#include "spec/stages.h"

#include <utility>

namespace tidemark {
namespace {

bool TakesSnapshots(const FeedEnds& ends) {
  return ends.sink.takes == SinkTraits::Takes::kSnapshots;
}

void TellJob(Options& options, const FeedEnds& ends) {
  JobOptions& job = options.job;
  job.keeps_checkpoints = ends.sink.keeps_checkpoints || options.sink.is_transactional();
  job.reads_one_snapshot = options.source.is_scan_only() && !ends.source.can_repeat_snapshot;
  // A sink that keeps checkpoints commits the scan as a whole.
  job.can_leave_partial_scan =
      job.reads_one_snapshot && !job.keeps_checkpoints && ends.sink.keeps_output;
}

// A change without a key makes sense only with the row before it.
std::string_view FindKeylessObstacle(const Options& options, const FeedEnds& ends) {
  const EncoderOptions& encoder = options.encoder;
  if (ends.sink.takes_rows()) return "";
  if (encoder.envelope == Envelope::kKeyOnly) return "envelope=key_only";
  if (options.source.is_scan_only()) return "";
  switch (encoder.envelope) {
    case Envelope::kOutbox:  // A scan would miss an event that is inserted and deleted again.
      return "envelope=outbox";
    case Envelope::kBare:
      return "envelope=bare";
    case Envelope::kRow:
      return "envelope=row";
    case Envelope::kDebeziumFlat:
      return "envelope=debezium_flat";
    default:
      return "";
  }
}

void TellSource(Options& options, const FeedEnds& ends) {
  const bool is_debezium = options.encoder.is_debezium();
  options.source.topics.is_debezium = is_debezium;
  SourceNeeds& needs = options.source.needs;
  needs.exact_copy = ends.sink.takes_rows();
  needs.whole_copy = needs.exact_copy && options.source.initial_scan == InitialScan::kYes &&
                     options.job.dead_letter.empty();
  needs.columnar_copy = TakesSnapshots(ends);
  needs.keyless_obstacle = FindKeylessObstacle(options, ends);
  needs.column_traits = is_debezium;
  needs.takes_partition_topics = is_debezium && options.source.changes == Changes::kEach;
  if (is_debezium) needs.old_rows = OldRows::kWhereLogged;
  if (!options.encoder.key_column.empty()) {
    needs.old_rows = OldRows::kWhole;
    needs.old_rows_option = "key_column";
  }
  if (options.encoder.diff) needs.old_rows = OldRows::kWhole;
  if (ends.query == QueryKind::kWithPrevious) needs.old_rows_option = "cdc_prev";
  needs.log_positions = is_debezium;
  needs.partial_commits = options.sink.is_transactional();
  needs.atomic_delivery = options.job.keeps_checkpoints;
  needs.checkpoint_interval = options.feed.checkpoint_interval;
  needs.shows_progress = options.feed.resolved || options.job.has_limits();
}

void TellEncoder(Options& options, const FeedEnds& ends) {
  EncoderOptions& encoder = options.encoder;
  encoder.makes_messages = !ends.sink.takes_rows();
  encoder.has_tombstones =
      ends.sink.keys != SinkTraits::Keys::kInValue && !encoder.debezium.omits_tombstones;
  encoder.has_each_change = options.source.changes == Changes::kEach;
  encoder.mixes_topics = !ends.sink.carries_topics;
  encoder.has_resolved = options.feed.resolved.has_value();
  encoder.embeds_schemas = ends.sink.avro == SinkTraits::Avro::kInContainers;
  encoder.sink_label = ends.sink.enriched_label;
  // Rows with unavailable columns are common with `omit`. They can also occur with `fetch`, and a
  // container file has room for only one schema. A Parquet file gains the column when it has to.
  const UnchangedValues unchanged = options.source.unchanged_values;
  encoder.always_names_unavailable =
      ends.source.omits_unchanged_values && !options.source.is_scan_only() &&
      (unchanged == UnchangedValues::kOmit ||
       (unchanged == UnchangedValues::kFetch && encoder.embeds_schemas &&
        encoder.format != Format::kParquet));
}

void TellSink(Options& options, const FeedEnds& ends) {
  SinkOptions& sink = options.sink;
  sink.on_truncate = options.source.on_truncate;
  sink.on_drop = options.source.on_drop;
  sink.is_scan_only = options.source.is_scan_only();
  sink.reads_one_snapshot = options.job.reads_one_snapshot;
  sink.keys_are_in_order = ends.source.keys_are_in_order;
}

void TellFeed(Options& options, const FeedEnds& ends) {
  FeedOptions& feed = options.feed;
  const EncoderOptions& encoder = options.encoder;
  feed.sink_takes_rows = ends.sink.takes_rows();
  feed.has_dead_letters = !options.job.dead_letter.empty();
  feed.keeps_rows = feed.sink_takes_rows || feed.has_dead_letters ||
                    encoder.format != Format::kJson || encoder.wraps_payloads();
  feed.has_text_messages = !feed.sink_takes_rows && encoder.format != Format::kAvro &&
                           encoder.format != Format::kParquet && !encoder.debezium.outbox.is_raw;
  feed.commits_snapshots = TakesSnapshots(ends);
  feed.routes_all_rows = encoder.envelope == Envelope::kOutbox;
  feed.projection = {options.source.rules.hash_key, encoder.diff, encoder.shows_old_rows(),
                     feed.sink_takes_rows};
  feed.sends_drops = options.source.on_drop == OnRemoval::kEmit;
  feed.commits_scan_whole = options.source.is_scan_only() && ends.sink.keeps_checkpoints;
  feed.discards_broken_scan = options.job.reads_one_snapshot && ends.sink.holds_until_flush;
}

}  // namespace

void TellStages(Options& options, const FeedEnds& ends) {
  TellJob(options, ends);  // First, since the other stages' options build on the job's.
  TellSource(options, ends);
  TellEncoder(options, ends);
  TellSink(options, ends);
  TellFeed(options, ends);
}

void Options::SetShard(uint32_t shard) {
  source.needs.is_shard = encoder.is_sharded = sink.is_sharded = true;
  feed.is_sharded = job.is_sharded = true;
  if (feed.sink_takes_rows && !feed.commits_snapshots)
    source.needs.keyless_obstacle = "a mirror of several shards";
  encoder.shard = sink.shard = job.shard = shard;
}

void Options::SetLeased() { source.needs.fencing = sink.is_leased = job.is_leased = true; }

void Options::SetDebeziumName(std::string name) {
  source.topics.has_prefix = !feed.routes_all_rows;
  source.topics.server_name = encoder.debezium.name = std::move(name);
}

}  // namespace tidemark
