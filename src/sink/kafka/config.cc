#include "sink/kafka/config.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "row/names.h"
#include "sink/kafka/sink_config.h"

namespace tidemark::kafka {
namespace {

constexpr std::array<std::string_view, 5> kOAuthParameters{
    "sasl_client_id", "sasl_client_secret", "sasl_token_url", "sasl_scopes", "sasl_grant_type"};

Result<OAuthClient> ReadOAuth(const Uri& uri) {
  OAuthClient client{.id = uri.Find("sasl_client_id").value_or(""),
                     .url = uri.Find("sasl_token_url").value_or(""),
                     .url_name = "sasl_token_url",
                     .remedy = "check sasl_client_id, sasl_client_secret and sasl_scopes"};
  std::string secret;
  if (client.id.empty() || !IsHttpUrl(client.url) ||
      !absl::Base64Unescape(uri.Find("sasl_client_secret").value_or(""), &secret) ||
      secret.empty()) {
    return Error{"OAUTHBEARER needs sasl_client_id, sasl_client_secret and sasl_token_url",
                 "give all three: the secret in base64, and the URL with https://"};
  }
  client.form =
      "grant_type=" + PercentEncode(uri.Find("sasl_grant_type").value_or("client_credentials"));
  if (auto scopes = uri.Find("sasl_scopes")) {
    std::ranges::replace(*scopes, ',', ' ');
    client.form += "&scope=" + PercentEncode(*scopes);
  }
  // OAuth requires the id and the secret to be escaped before they are joined for basic
  // authentication.
  client.http.user = PercentEncode(client.id);
  client.http.password = PercentEncode(secret);
  TM_ASSIGN(client.http.tls, TlsSettings::Read(uri));
  return client;
}

// Refuses a parameter that would have no effect while `enabler` is off.
Status CheckUnused(const Uri& uri, std::string_view enabler,
                   std::span<const std::string_view> dependents) {
  for (const std::string_view name : dependents) {
    if (uri.Find(name)) {
      return Error{fmt::format("the sink parameter {} needs {}", name, enabler),
                   "add that to the URI, or remove the parameter"};
    }
  }
  return {};
}

Status ReadTls(const Uri& uri, Properties& properties) {
  TM_ASSIGN(const TlsSettings tls, TlsSettings::Read(uri));
  if (!tls.ca.empty()) properties["ssl.ca.pem"] = tls.ca;
  if (!tls.certificate.empty()) {
    properties["ssl.certificate.pem"] = tls.certificate;
    properties["ssl.key.pem"] = tls.key;
  }
  properties["enable.ssl.certificate.verification"] = tls.skips_verification ? "false" : "true";
  properties["ssl.endpoint.identification.algorithm"] = tls.skips_verification ? "none" : "https";
  return {};
}

Status ReadSasl(const Uri& uri, Config& config) {
  Properties& properties = config.properties;
  const std::string mechanism = uri.Find("sasl_mechanism").value_or("PLAIN");
  if (mechanism != "PLAIN" && mechanism != "SCRAM-SHA-256" && mechanism != "SCRAM-SHA-512" &&
      mechanism != "OAUTHBEARER") {
    return Error{fmt::format("sasl_mechanism cannot be '{}'", Abbreviate(mechanism, 40)),
                 "use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"};
  }
  TM_ASSIGN(const bool handshake, uri.Flag("sasl_handshake", true));
  if (!handshake) {
    return Error{"the producer always makes a SASL handshake", "remove sasl_handshake=false"};
  }
  const auto user = uri.Find("sasl_user");
  const auto password = uri.Find("sasl_password");
  properties["sasl.mechanisms"] = mechanism;
  if (mechanism == "OAUTHBEARER") {
    if (user || password)
      return Error{"OAUTHBEARER takes no sasl_user or sasl_password", "remove them"};
    TM_ASSIGN(config.oauth, ReadOAuth(uri));
    return {};
  }
  if (!user || !password) {
    return Error{"sasl_enabled needs sasl_user and sasl_password", "add both to the URI"};
  }
  properties["sasl.username"] = *user;
  properties["sasl.password"] = *password;
  return {};
}

Status ReadSecurity(const Uri& uri, Config& config) {
  constexpr std::array<std::string_view, 4> kSaslParameters{"sasl_user", "sasl_password",
                                                            "sasl_mechanism", "sasl_handshake"};
  Properties& properties = config.properties;
  TM_ASSIGN(const bool tls, uri.Flag("tls_enabled", false));
  TM_ASSIGN(const bool sasl, uri.Flag("sasl_enabled", false));
  TM_TRY(tls ? ReadTls(uri, properties)
             : CheckUnused(uri, "tls_enabled=true", TlsSettings::kParameters));
  TM_TRY(sasl ? ReadSasl(uri, config) : CheckUnused(uri, "sasl_enabled=true", kSaslParameters));
  if (!config.oauth) TM_TRY(CheckUnused(uri, "sasl_mechanism=OAUTHBEARER", kOAuthParameters));
  properties["security.protocol"] = std::string(sasl ? "sasl_" : "") + (tls ? "ssl" : "plaintext");
  return {};
}

// Returns one spelling for each property that Tidemark also sets, so that the user's value replaces
// Tidemark's.
std::string CanonicalName(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kAliases{{
      {"request.required.acks", "acks"},
      {"queue.buffering.max.ms", "linger.ms"},
      {"compression.type", "compression.codec"},
      {"delivery.timeout.ms", "message.timeout.ms"},
      {"sasl.mechanism", "sasl.mechanisms"},
      {"metadata.broker.list", "bootstrap.servers"},
      {"max.in.flight.requests.per.connection", "max.in.flight"},
  }};
  for (const auto& [alias, canonical] : kAliases) {
    if (name == alias) return std::string(canonical);
  }
  return std::string(name);
}

Status ReadTransactions(const Uri& uri, const SinkOptions& options, Config& config) {
  if (options.is_transactional() || CommitsAtFlush(options)) {
    config.properties["transaction.timeout.ms"] = options.is_transactional() ? "300000" : "60000";
    // librdkafka then uses the transaction's timeout.
    config.properties.erase("message.timeout.ms");
  }
  // The shards' sinks have checked the remaining parameters.
  if (options.role == SinkRole::kResolved) return {};
  if (!options.is_transactional()) {
    return CheckUnused(uri, "the option delivery='exactly_once'",
                       std::array<std::string_view, 1>{"checkpoint_topic"});
  }
  config.checkpoint_topic = uri.Find("checkpoint_topic").value_or("");
  if (EscapeTopic(config.checkpoint_topic) != config.checkpoint_topic) {
    return Error{"checkpoint_topic is not a topic's name",
                 "use letters, digits, dots, hyphens and underscores"};
  }
  return {};
}

bool WaitsForAll(const Properties& properties) {
  return properties.at("acks") == "all" || properties.at("acks") == "-1";
}

void KeepOrder(Properties& properties) {
  const bool all_acks = WaitsForAll(properties);
  const std::string& idempotent =
      properties.emplace("enable.idempotence", all_acks ? "true" : "false").first->second;
  if (idempotent == "true") {
    // Without this guarantee, later messages still arrive after a batch has failed for good.
    properties.emplace("enable.gapless.guarantee", "true");
  } else {
    properties.emplace("max.in.flight", "1");
  }
  if (!all_acks) {
    LogWarning("with acks other than ALL, a broker that fails can lose or reorder messages");
  }
}

}  // namespace

Config Config::NamedBy(const Uri& uri, const EncoderOptions& encoding) {
  return {.topic_prefix = uri.Find("topic_prefix").value_or(""),
          .topic_name = uri.Find("topic_name").value_or(""),
          .keeps_legal_names = encoding.is_debezium()};
}

std::string Config::TopicFor(std::string_view table_topic) const {
  constexpr size_t kTopicBytesMax = 249;
  const std::string plain = PlainTopicFor(table_topic);
  const bool is_kept =
      keeps_legal_names && DebeziumTopic(plain) == plain && plain != "." && plain != "..";
  return (is_kept ? plain : EscapeTopic(plain)).substr(0, kTopicBytesMax);
}

std::string Config::PlainTopicFor(std::string_view table_topic) const {
  return topic_prefix + (topic_name.empty() ? std::string(table_topic) : topic_name);
}

Result<Config> ReadConfig(const Uri& uri, const SinkContext& context) {
  if (uri.authority.empty() || uri.authority.find_first_of("@&=;#") != std::string::npos ||
      uri.path.size() > 1) {
    return Error{"a Kafka URI names brokers alone, with no user and no path",
                 "write kafka://host:9092, then parameters such as ?topic_name= or ?sasl_user="};
  }
  std::vector<std::string_view> known{
      "topic_prefix", "topic_name",    "tls_enabled",    "sasl_enabled",     "sasl_handshake",
      "sasl_user",    "sasl_password", "sasl_mechanism", "checkpoint_topic", "kafka."};
  known.insert(known.end(), TlsSettings::kParameters.begin(), TlsSettings::kParameters.end());
  known.insert(known.end(), kOAuthParameters.begin(), kOAuthParameters.end());
  TM_TRY(uri.CheckParameters(known));
  Config config = Config::NamedBy(uri, context.encoding);
  Properties& properties = config.properties;
  properties = {
      {"bootstrap.servers", uri.authority},
      {"client.id", "tidemark"},
      {"acks", "all"},
      {"partitioner", context.options.partitioning == Partitioning::kFnv1a ? "fnv1a" : "murmur2"},
      // A topic that the broker created on a metadata request would lack Tidemark's settings.
      {"allow.auto.create.topics", "false"},
      {"compression.codec", "none"},
      {"linger.ms", "1"},
      {"socket.nagle.disable", "true"},
      {"socket.keepalive.enable", "true"},
      {"reconnect.backoff.max.ms", "2000"},
      // A message that timed out would leave a gap, so the producer waits for the broker instead.
      {"message.timeout.ms", "0"},
      // The sink's monitor bounds the queue.
      {"queue.buffering.max.kbytes", std::to_string(INT32_MAX)},
  };
  TM_TRY(ReadSecurity(uri, config));
  TM_TRY(ReadTransactions(uri, context.options, config));
  TM_ASSIGN(config.headers, ReadExtraHeaders(context.options.extra_headers));
  if (!context.options.kafka_sink_config.empty()) {
    TM_TRY(ApplySinkConfig(context.options.kafka_sink_config, properties));
  }
  for (const auto& [parameter, value] : uri.parameters) {
    std::string_view name = parameter;
    if (ConsumePrefix(name, "kafka.")) properties[CanonicalName(name)] = value;
  }
  if (properties.contains("transactional.id")) {
    return Error{"a feed chooses its own transactional.id",
                 "remove kafka.transactional.id; delivery='exactly_once' turns transactions on"};
  }
  if (!context.options.is_transactional() && !CommitsAtFlush(context.options)) {
    KeepOrder(properties);
  } else if (!WaitsForAll(properties)) {
    return Error{fmt::format("{} needs acks from all replicas", context.options.is_transactional()
                                                                    ? "delivery='exactly_once'"
                                                                    : "a feed in a cluster"),
                 "remove the other setting for acks"};
  }
  return config;
}

}  // namespace tidemark::kafka
