#pragma once

#include <librdkafka/rdkafka.h>

#include <cstddef>
#include <set>
#include <string>

#include "sink/kafka/topics.h"
#include "sink/sink.h"

namespace tidemark::kafka {

// What a topic's refusals show of its settings, which this user may not be allowed to read, or
// which have changed since the start.
class TopicLimits {
 public:
  explicit TopicLimits(LearnedLimits& learned) : learned_(learned) {}

  // `info`, as earlier attempts have found the topic to be.
  TopicInfo Apply(const std::string& topic, TopicInfo info) const;
  // Returns whether another attempt can avoid the failure of `message`.
  bool Learn(const std::string& topic, const TopicInfo& info, const rd_kafka_message_t& message);

  // These two are about one message, in a request of its own.
  void NoteRefused(const std::string& topic, size_t bytes) { learned_["refused " + topic] = bytes; }
  bool HasRefused(const std::string& topic, size_t bytes) const {
    const auto found = learned_.find("refused " + topic);
    return found != learned_.end() && bytes >= found->second;
  }

 private:
  LearnedLimits& learned_;
  std::set<std::string> invalid_;  // The topics that have called a record that, in this attempt.
};

}  // namespace tidemark::kafka
