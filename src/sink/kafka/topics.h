#pragma once

#include <set>

#include "sink/kafka/client.h"

namespace tidemark::kafka {

inline constexpr Duration kAnswerTimeout = std::chrono::seconds(5);

inline constexpr size_t kDefaultBatchBytesMax = 1048588;

struct TopicInfo {
  int partitions = 0;
  size_t batch_bytes_max = 0;  // max.message.bytes, or Kafka's default if we may not read it.
  std::string cleanup_policy;  // Empty if we may not read it.
};

// Creates the missing topics, with `settings` over the broker's defaults, and waits until each can
// take messages.
Result<std::map<std::string, TopicInfo>> EnsureTopics(Client& client,
                                                      const std::set<std::string>& names,
                                                      const std::stop_token& stop,
                                                      const Properties& settings = {});

}  // namespace tidemark::kafka
