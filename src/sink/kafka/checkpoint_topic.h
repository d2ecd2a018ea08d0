#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sink/checkpoint_splitter.h"
#include "sink/kafka/topics.h"

namespace tidemark::kafka {

// Reads one feed's checkpoint from the first partition of a compacted topic, and makes the records
// that write it. For one thread. `config` must outlive this object.
// The record with the key "<feed>" holds the number of further pieces, a space, and the
// checkpoint's start. Each record "<feed>/<n>" holds one piece of the rest.
class CheckpointTopic {
 public:
  using Records = std::vector<std::pair<std::string, std::string>>;

  CheckpointTopic(const Config& config, std::string feed_id)
      : config_(config), feed_id_(std::move(feed_id)) {}

  // Returns the last committed checkpoint, if any. The feed's earlier producers must have been
  // fenced.
  Result<std::optional<std::string>> Read(const OnTransientError& on_stall,
                                          const std::stop_token& stop) const;

  // Returns the keys and values that store `checkpoint`. Write them all in one transaction.
  Records RecordsFor(std::string_view checkpoint);

 private:
  std::string KeyOf(size_t piece) const { return feed_id_ + "/" + std::to_string(piece); }

  const Config& config_;
  const std::string feed_id_;
  CheckpointSplitter splitter_;
  size_t pieces_ = 0;
};

// Creates the checkpoint topic if it is missing, and refuses a topic whose cleanup policy would
// delete a checkpoint.
Result<TopicInfo> EnsureCheckpointTopic(Client& client, const std::string& name,
                                        const std::stop_token& stop);

}  // namespace tidemark::kafka
