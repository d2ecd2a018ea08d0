#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "encode/encoder.h"
#include "feed/resolved_sender.h"
#include "job/attempts.h"

namespace tidemark {

// Returns how far all shards together are resolved, by their saved checkpoints. The result is zero
// until it covers the whole initial scan of every shard.
Timestamp ResolvedOver(std::span<const ShardView> shards, bool have_finished);

// Sends the resolved messages of a feed with shards, through a sink of its own. For one thread.
class Resolver {
 public:
  // A resolved message up to `from` may have been sent before, and is not repeated.
  Resolver(const JobSpec& spec, JobContext& context, Timestamp from);

  // Sends a resolved message if one is due. May be called again after an error.
  Status Advance(std::span<const ShardView> shards, bool have_finished,
                 const std::stop_token& stop);

 private:
  Status Open(std::vector<std::string> topics, const std::stop_token& stop);
  Status Send(Timestamp resolved, std::span<const ShardView> shards, const std::stop_token& stop);

  JobSpec spec_;
  JobContext& context_;
  ResolvedSender sender_;
  bool has_sent_ = false;
  std::vector<std::string> topics_;
  EncoderFactory make_encoder_;
  const std::shared_ptr<LearnedLimits> learned_ = std::make_shared<LearnedLimits>();
  std::unique_ptr<Encoder> encoder_;
  std::unique_ptr<Sink> sink_;
};

}  // namespace tidemark
