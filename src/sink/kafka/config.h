#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/uri.h"
#include "sink/sink.h"

namespace tidemark::kafka {

// librdkafka's properties. They may hold secrets.
using Properties = std::map<std::string, std::string>;

struct Config {
  Properties properties;
  std::string topic_prefix;
  std::string topic_name;  // If set, every table goes to this topic.

  // The Kafka topic for a table's topic.
  // With only the members that name topics.
  static Config NamedBy(const Uri& uri);
  std::string TopicFor(std::string_view table_topic) const;
  // Whether a message above a topic's limit may be tried: it may shrink, and if the broker still
  // refuses it, no later one overtakes it.
  bool may_try_oversized() const;
};

// Our defaults, overruled by the URI and kafka_sink_config, and those by kafka.NAME parameters.
Result<Config> ReadConfig(const Uri& uri, const SinkContext& context);

}  // namespace tidemark::kafka
