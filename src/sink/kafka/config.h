#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/uri.h"
#include "sink/extra_headers.h"
#include "sink/kafka/oauth.h"
#include "sink/sink.h"

namespace tidemark::kafka {

// librdkafka's properties. They may hold secrets.
using Properties = std::map<std::string, std::string>;

struct Config {
  Properties properties;
  std::string topic_prefix;
  std::string topic_name;        // If set, every table goes to this topic.
  std::string checkpoint_topic;  // Empty for a topic of the feed's own.
  Headers headers;
  std::optional<OAuthClient> oauth;

  // With only the members that name topics.
  static Config NamedBy(const Uri& uri);
  // The Kafka topic for a table's topic, and that before it is escaped.
  std::string TopicFor(std::string_view table_topic) const;
  std::string PlainTopicFor(std::string_view table_topic) const;
};

// Whether rows go in transactions only so that those fence the feed's last owner. Dead letters do
// not, since they would take the transactional id from the feed's own sink.
inline bool CommitsAtFlush(const SinkOptions& options) {
  return options.is_leased && !options.is_transactional() && options.role != SinkRole::kDeadLetters;
}

// Our defaults, overruled by the URI and kafka_sink_config, and those by kafka.NAME parameters.
Result<Config> ReadConfig(const Uri& uri, const SinkContext& context);

}  // namespace tidemark::kafka
