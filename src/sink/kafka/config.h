#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/uri.h"
#include "sink/extra_headers.h"
#include "sink/oauth.h"
#include "sink/sink.h"

namespace tidemark::kafka {

// librdkafka's properties. They may hold secrets.
using Properties = std::map<std::string, std::string>;

// Where the tokens for OAUTHBEARER come from.
struct TokenSource {
  std::string principal;
  std::string remedy;  // For a token that a broker refuses.
  std::function<Result<OAuthToken>(const std::stop_token& stop)> fetch;
};

struct Config {
  Properties properties;
  std::string topic_prefix;
  std::string topic_name;          // If set, every table goes to this topic.
  bool keeps_legal_names = false;  // As Debezium does, even where they look like escapes.
  std::string checkpoint_topic;    // Empty for a topic of the feed's own.
  bool has_own_linger = false;     // The user has said how long to gather messages.
  Headers headers;
  std::optional<TokenSource> tokens;

  // Returns a Config in which only what names the topics is set.
  static Config NamedBy(const Uri& uri, const EncoderOptions& encoding);
  // These return the Kafka topic for a table's topic. PlainTopicFor neither escapes nor shortens
  // the name.
  std::string TopicFor(std::string_view table_topic) const;
  std::string PlainTopicFor(std::string_view table_topic) const;
};

// Whether the sink uses transactions only to fence the feed's previous owner. A sink for dead
// letters never does, since it would take the transactional id from the feed's own sink.
inline bool CommitsAtFlush(const SinkOptions& options) {
  return options.is_leased && !options.is_transactional() && options.role != SinkRole::kDeadLetters;
}

// Builds the configuration. The URI and kafka_sink_config override Tidemark's defaults, and
// kafka.NAME parameters override all of those.
Result<Config> ReadConfig(const Uri& uri, const SinkContext& context);

}  // namespace tidemark::kafka
