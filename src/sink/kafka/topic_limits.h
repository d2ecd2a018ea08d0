#pragma once

#include <librdkafka/rdkafka.h>

#include <cstddef>
#include <set>
#include <string>

#include "sink/kafka/topics.h"
#include "sink/sink.h"

namespace tidemark::kafka {

// Infers a topic's settings from the messages that the topic refuses, since this user may not be
// allowed to read the settings, or they may have changed since the start. The findings are kept in
// `learned` for later attempts. For one thread. `learned` must outlive this object.
class TopicLimits {
 public:
  explicit TopicLimits(LearnedLimits& learned) : learned_(learned) {}

  // Returns `info`, corrected by what earlier attempts have found out about the topic.
  TopicInfo Apply(const std::string& topic, TopicInfo info) const;
  // Returns whether another attempt can avoid the failure of `message`.
  bool Learn(const std::string& topic, const TopicInfo& info, const rd_kafka_message_t& message);

  // These two record and recall the size of a message that was refused in a request of its own.
  void NoteRefused(const std::string& topic, size_t bytes) { learned_["refused " + topic] = bytes; }
  bool HasRefused(const std::string& topic, size_t bytes) const {
    const auto found = learned_.find("refused " + topic);
    return found != learned_.end() && bytes >= found->second;
  }

 private:
  LearnedLimits& learned_;
  // The topics that have refused a record as invalid in this attempt.
  std::set<std::string> invalid_;
};

}  // namespace tidemark::kafka
