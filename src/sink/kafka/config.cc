#include "sink/kafka/config.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "sink/kafka/sink_config.h"
#include "sink/topic_name.h"

namespace tidemark::kafka {
namespace {

// Refuses a parameter that would have no effect while `enabler` is off.
Status CheckUnused(const Uri& uri, std::string_view enabler,
                   std::initializer_list<std::string_view> dependents) {
  for (const std::string_view name : dependents) {
    if (uri.Find(name)) {
      return Error{fmt::format("the sink parameter {} needs {}", name, enabler),
                   fmt::format("add {}=true to the URI", enabler)};
    }
  }
  return {};
}

Status ReadPem(const Uri& uri, std::string_view name, const std::string& property,
               Properties& properties) {
  const auto encoded = uri.Find(name);
  if (!encoded) return {};
  std::string& pem = properties[property];
  if (!absl::Base64Unescape(*encoded, &pem) || pem.find("-----BEGIN") == std::string::npos) {
    return Error{fmt::format("the sink parameter {} is not a PEM file in base64", name),
                 "give it the output of: base64 -w0 FILE.pem"};
  }
  return {};
}

Status ReadTls(const Uri& uri, Properties& properties) {
  if (uri.Find("client_cert").has_value() != uri.Find("client_key").has_value()) {
    return Error{"client_cert and client_key go together", "give both or neither"};
  }
  TM_TRY(ReadPem(uri, "ca_cert", "ssl.ca.pem", properties));
  TM_TRY(ReadPem(uri, "client_cert", "ssl.certificate.pem", properties));
  TM_TRY(ReadPem(uri, "client_key", "ssl.key.pem", properties));
  TM_ASSIGN(const bool skip, uri.Flag("insecure_tls_skip_verify", false));
  properties["enable.ssl.certificate.verification"] = skip ? "false" : "true";
  properties["ssl.endpoint.identification.algorithm"] = skip ? "none" : "https";
  return {};
}

Status ReadSasl(const Uri& uri, Properties& properties) {
  const std::string mechanism = uri.Find("sasl_mechanism").value_or("PLAIN");
  if (mechanism != "PLAIN" && mechanism != "SCRAM-SHA-256" && mechanism != "SCRAM-SHA-512") {
    return Error{fmt::format("sasl_mechanism cannot be '{}'", Abbreviate(mechanism, 40)),
                 "use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"};
  }
  TM_ASSIGN(const bool handshake, uri.Flag("sasl_handshake", true));
  if (!handshake) {
    return Error{"the producer always makes a SASL handshake", "remove sasl_handshake=false"};
  }
  const auto user = uri.Find("sasl_user");
  const auto password = uri.Find("sasl_password");
  if (!user || !password) {
    return Error{"sasl_enabled needs sasl_user and sasl_password", "add both to the URI"};
  }
  properties["sasl.mechanisms"] = mechanism;
  properties["sasl.username"] = *user;
  properties["sasl.password"] = *password;
  return {};
}

Status ReadSecurity(const Uri& uri, Properties& properties) {
  TM_ASSIGN(const bool tls, uri.Flag("tls_enabled", false));
  TM_ASSIGN(const bool sasl, uri.Flag("sasl_enabled", false));
  TM_TRY(tls ? ReadTls(uri, properties)
             : CheckUnused(uri, "tls_enabled",
                           {"ca_cert", "client_cert", "client_key", "insecure_tls_skip_verify"}));
  TM_TRY(sasl ? ReadSasl(uri, properties)
              : CheckUnused(uri, "sasl_enabled",
                            {"sasl_user", "sasl_password", "sasl_mechanism", "sasl_handshake"}));
  properties["security.protocol"] = std::string(sasl ? "sasl_" : "") + (tls ? "ssl" : "plaintext");
  return {};
}

// One spelling for each property that we also set, so that the user's replaces ours.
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

void KeepOrder(Properties& properties) {
  const bool all_acks = properties["acks"] == "all" || properties["acks"] == "-1";
  const std::string& idempotent =
      properties.emplace("enable.idempotence", all_acks ? "true" : "false").first->second;
  if (idempotent == "true") {
    // Otherwise later messages still arrive after a batch has failed for good.
    properties.emplace("enable.gapless.guarantee", "true");
  } else {
    properties.emplace("max.in.flight", "1");
  }
  if (!all_acks) {
    LogWarning("with acks other than ALL, a broker that fails can lose or reorder messages");
  }
}

}  // namespace

Config Config::NamedBy(const Uri& uri) {
  return {.topic_prefix = uri.Find("topic_prefix").value_or(""),
          .topic_name = uri.Find("topic_name").value_or("")};
}

std::string Config::TopicFor(std::string_view table_topic) const {
  constexpr size_t kTopicBytesMax = 249;
  return EscapeTopic(topic_prefix + (topic_name.empty() ? std::string(table_topic) : topic_name))
      .substr(0, kTopicBytesMax);
}

bool Config::may_try_oversized() const {
  return properties.at("compression.codec") != "none" &&
         properties.at("enable.idempotence") == "true";
}

Result<Config> ReadConfig(const Uri& uri, const SinkContext& context) {
  if (uri.authority.empty() || uri.authority.find_first_of("@&=;#") != std::string::npos ||
      uri.path.size() > 1) {
    return Error{"a Kafka URI names brokers alone, with no user and no path",
                 "write kafka://host:9092, then parameters such as ?topic_name= or ?sasl_user="};
  }
  TM_TRY(uri.CheckParameters({"topic_prefix", "topic_name", "tls_enabled", "ca_cert", "client_cert",
                              "client_key", "insecure_tls_skip_verify", "sasl_enabled",
                              "sasl_handshake", "sasl_user", "sasl_password", "sasl_mechanism",
                              "kafka."}));
  Config config = Config::NamedBy(uri);
  Properties& properties = config.properties;
  properties = {
      {"bootstrap.servers", uri.authority},
      {"client.id", "tidemark"},
      {"acks", "all"},
      {"partitioner", "fnv1a"},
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
  TM_TRY(ReadSecurity(uri, properties));
  if (!context.options.kafka_sink_config.empty()) {
    TM_TRY(ApplySinkConfig(context.options.kafka_sink_config, properties));
  }
  for (const auto& [parameter, value] : uri.parameters) {
    std::string_view name = parameter;
    if (ConsumePrefix(name, "kafka.")) properties[CanonicalName(name)] = value;
  }
  if (properties.contains("transactional.id")) {
    return Error{"this feed does not use Kafka transactions", "remove kafka.transactional.id"};
  }
  KeepOrder(properties);
  return config;
}

}  // namespace tidemark::kafka
