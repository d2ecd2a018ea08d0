#include "job/shard/resolver.h"

#include <algorithm>
#include <set>

#include "base/contained.h"
#include "job/renewal.h"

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

Resolver::Resolver(const JobSpec& spec, JobContext& context, Timestamp from)
    : spec_(spec.OnShard(0)),
      context_(context),
      sender_(spec.sink.takes_rows() ? std::nullopt : spec.options.feed.resolved, from) {
  spec_.options.sink.role = SinkRole::kResolved;
}

Status Resolver::Advance(std::span<const ShardView> shards, bool have_finished,
                         const std::stop_token& stop) {
  const Timestamp resolved = ResolvedOver(shards, have_finished);
  // A crash may have come between the last checkpoints and their resolved message, so the final
  // message is sent even if its timestamp is not new.
  const bool is_owed = have_finished && !has_sent_ && sender_.is_enabled() && !resolved.is_zero();
  if (!is_owed && !sender_.IsDue(resolved, have_finished)) return {};
  const ResolvedSender before = sender_;
  Status sent = Contained([&] { return Send(resolved, shards, stop); });
  if (!sent) {
    sender_ = before;
    sink_.reset();
    return sent;
  }
  has_sent_ = true;
  return {};
}

Status Resolver::Send(Timestamp resolved, std::span<const ShardView> shards,
                      const std::stop_token& stop) {
  if (std::optional<JobSpec> fresh = Renewed(spec_)) {
    sink_.reset();
    encoder_.reset();
    make_encoder_ = {};
    spec_ = *std::move(fresh);
    spec_.options.sink.role = SinkRole::kResolved;
  }
  std::set<std::string_view> topics;
  for (const ShardView& shard : shards) {
    for (const FeedTable& table : shard.record->tables) topics.insert(table.topic);
  }
  if (sink_ == nullptr || !std::ranges::equal(topics, topics_))
    TM_TRY(Open({topics.begin(), topics.end()}, stop));
  TM_TRY(sender_.Send(resolved, *encoder_, *sink_, stop));
  return sink_->Flush(stop);
}

Status Resolver::Open(std::vector<std::string> topics, const std::stop_token& stop) {
  sink_.reset();
  encoder_.reset();
  topics_ = std::move(topics);
  TM_ASSIGN(make_encoder_, OpenEncoding(spec_.options.encoder, {}, {}, stop));
  encoder_ = make_encoder_(stop);
  const SinkContext sink_context{spec_.options.sink,
                                 spec_.options.encoder,
                                 context_.budgets.sink(),
                                 JobContext::Reporter(context_.owner_trouble),
                                 nullptr,
                                 learned_};
  TM_ASSIGN(sink_, spec_.sink.open(spec_.sink.uri, sink_context, stop));
  const auto head = context_.saved.record();
  std::string destination = head->destination;
  TM_TRY(spec_.ClaimSink(destination, sink_->Destination()));
  return sink_->Start({head->feed_id + "_resolved", head->epoch, topics_}, stop);
}

}  // namespace tidemark
