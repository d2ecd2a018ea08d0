#pragma once

#include <set>

#include "sink/kafka/client.h"

namespace tidemark::kafka {

inline constexpr Duration kAnswerTimeout = std::chrono::seconds(5);

inline constexpr size_t kDefaultBatchBytesMax = 1048588;

struct TopicInfo {
  int partitions = 0;
  size_t batch_bytes_max = 0;   // max.message.bytes, or Kafka's default if we may not read it.
  bool is_limit_exact = false;  // If false, the topic's real limit may be higher or lower.
  std::string cleanup_policy;   // Empty if we may not read it.

  bool is_compacted() const { return cleanup_policy.find("compact") != std::string::npos; }
};

// Creates the missing topics, with `settings` over the broker's defaults, and waits until each can
// take messages. With three brokers or more, a new topic gets at least three replicas. If a broker
// refuses `optional_settings` or those replicas, the topic is created without them.
Result<std::map<std::string, TopicInfo>> EnsureTopics(Client& client,
                                                      const std::set<std::string>& names,
                                                      const std::stop_token& stop,
                                                      const Properties& settings = {},
                                                      const Properties& optional_settings = {});

}  // namespace tidemark::kafka
