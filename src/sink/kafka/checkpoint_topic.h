#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sink/checkpoint_splitter.h"
#include "sink/kafka/topics.h"

namespace tidemark::kafka {

// One feed's checkpoint, in the first partition of a compacted topic. The key
// "<feed>" has the number of further pieces, a space, and the checkpoint's start. "<feed>/<n>" has
// a piece of the rest.
class CheckpointTopic {
 public:
  using Records = std::vector<std::pair<std::string, std::string>>;

  CheckpointTopic(const Config& config, std::string feed_id)
      : config_(config), feed_id_(std::move(feed_id)) {}

  // The last that was committed. The feed's earlier producers must have been fenced.
  Result<std::optional<std::string>> Read(const OnTransientError& on_stall,
                                          const std::stop_token& stop) const;

  // The keys and values to write, all in one transaction.
  Records RecordsFor(std::string_view checkpoint);

 private:
  std::string KeyOf(size_t piece) const { return feed_id_ + "/" + std::to_string(piece); }

  const Config& config_;
  const std::string feed_id_;
  CheckpointSplitter splitter_;
  size_t pieces_ = 0;
};

// Creates it if it is missing, and refuses one that would forget a checkpoint.
Result<TopicInfo> EnsureCheckpointTopic(Client& client, const std::string& name,
                                        const std::stop_token& stop);

}  // namespace tidemark::kafka
