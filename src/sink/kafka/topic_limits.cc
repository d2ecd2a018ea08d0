#include "sink/kafka/topic_limits.h"

#include <algorithm>

namespace tidemark::kafka {

TopicInfo TopicLimits::Apply(const std::string& topic, TopicInfo info) const {
  if (info.cleanup_policy.empty() && learned_.contains("invalid " + topic)) {
    info.cleanup_policy = "compact";
  }
  if (const auto limit = learned_.find("limit " + topic); limit != learned_.end()) {
    info.batch_bytes_max = std::min(info.batch_bytes_max, limit->second);
    info.is_limit_exact = false;
  }
  return info;
}

bool TopicLimits::Learn(const std::string& topic, const TopicInfo& info,
                        const rd_kafka_message_t& message) {
  constexpr size_t kLimitMin = kKiB;
  if (message.err == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE && info.batch_bytes_max > kLimitMin) {
    learned_["limit " + topic] = info.batch_bytes_max / 4;
    return true;
  }
  if (message.err != RD_KAFKA_RESP_ERR_INVALID_RECORD || info.is_compacted()) return false;
  // A compacted topic fails a whole batch for a message without a key, so the next attempt treats
  // the topic as compacted. If that attempt fails in the same way, compaction was not the cause.
  size_t& attempts = learned_["invalid " + topic];
  if (invalid_.insert(topic).second) ++attempts;
  return attempts == 1;
}

}  // namespace tidemark::kafka
