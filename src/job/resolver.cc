#include "job/resolver.h"

#include <algorithm>
#include <set>

#include "base/contained.h"

namespace tidemark {

Timestamp ResolvedOver(std::span<const ShardView> shards, bool have_finished) {
  Timestamp lowest{INT64_MAX};
  Timestamp highest;
  Timestamp scanned;
  for (const ShardView& shard : shards) {
    if (shard.record == nullptr) return {};
    lowest = std::min(lowest, shard.record->checkpoint.frontier);
    highest = std::max(highest, shard.record->checkpoint.frontier);
    scanned = std::max(scanned, shard.record->scanned);
  }
  if (have_finished) return highest;
  return lowest >= scanned ? lowest : Timestamp{};
}

Resolver::Resolver(const JobSpec& spec, JobParts& parts, Timestamp from)
    : spec_(spec.OnShard(0)), parts_(parts), last_(from) {
  spec_.options.delivery = Delivery::kAtLeastOnce;  // It has no checkpoint to keep.
  spec_.sink.uri.parameters.erase("checkpoint_topic");
}

Status Resolver::Advance(std::span<const ShardView> shards, bool have_finished,
                         const std::stop_token& stop) {
  const Options& options = spec_.options;
  if (!options.resolved || options.sink == SinkClass::kMirror) return {};
  const Timestamp resolved = ResolvedOver(shards, have_finished);
  const bool is_due = have_finished
                          ? !has_sent_ || resolved > last_
                          : resolved > last_ && Duration(resolved.wall_nanos - last_.wall_nanos) >=
                                                    *options.resolved;
  if (!is_due || resolved.is_zero()) return {};
  Status sent = Contained([&] { return Send(resolved, shards, stop); });
  if (!sent) {
    sink_.reset();
    return sent;
  }
  last_ = resolved;
  has_sent_ = true;
  return {};
}

Status Resolver::Send(Timestamp resolved, std::span<const ShardView> shards,
                      const std::stop_token& stop) {
  std::set<std::string_view> topics;
  for (const ShardView& shard : shards) {
    for (const FeedTable& table : shard.record->tables) topics.insert(table.topic);
  }
  if (sink_ == nullptr || !std::ranges::equal(topics, topics_))
    TM_TRY(Open({topics.begin(), topics.end()}, stop));
  TM_TRY(sink_->EmitResolved(
      resolved, std::bind_front(&Encoder::EncodeResolved, encoder_.get(), resolved), stop));
  return sink_->Flush(stop);
}

Status Resolver::Open(std::vector<std::string> topics, const std::stop_token& stop) {
  sink_.reset();
  encoder_.reset();
  topics_ = std::move(topics);
  TM_ASSIGN(make_encoder_, OpenEncoding(spec_.options, {}, {}, stop));
  encoder_ = make_encoder_(stop);
  const SinkContext context{spec_.options, parts_.budgets.sink(),
                            JobParts::Reporter(parts_.owner_health), nullptr, lessons_};
  TM_ASSIGN(sink_, spec_.sink.open(spec_.sink.uri, context, stop));
  const auto head = parts_.ledger.record();
  std::string destination = head->destination;
  TM_TRY(spec_.ClaimSink(destination, sink_->Destination()));
  return sink_->Start({head->feed_id + "_resolved", head->epoch, topics_}, stop);
}

}  // namespace tidemark
