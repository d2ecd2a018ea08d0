#include "base/text.h"
#include "sink/kafka/client.h"
#include "sink/kafka/config.h"
#include "sink/kafka/kafka_sink.h"
#include "sink/kafka/security.h"

namespace tidemark {
namespace {

Status CheckProperty(std::string_view name) {
  // ".url" is in the list because a URL may name a file.
  for (const char* part :
       {"location", ".file", ".url", "plugin", "kerberos", "ssl.engine", "ssl.providers"}) {
    if (name.find(part) == std::string::npos) continue;
    return UsesServer(name, "remove it; give certificates as ca_cert, client_cert and client_key");
  }
  return {};
}

}  // namespace

Status ConfineKafka(Uri& uri, const SinkContext& context, const std::string& /*files_dir*/) {
  // Check the names before librdkafka sees them, since it loads a plugin as soon as one is named.
  for (const auto& [name, value] : uri.parameters) TM_TRY(CheckProperty(name));
  Uri security = uri;
  std::erase_if(security.parameters, [](const auto& parameter) {
    const std::string& name = parameter.first;
    return !name.starts_with("kafka.") && !name.starts_with("sasl_") && !name.starts_with("api_") &&
           !name.starts_with("AWS_") && name != "tls_enabled";
  });
  TM_ASSIGN(const kafka::Config config, kafka::ReadConfig(security, context));
  TM_ASSIGN(kafka::Properties properties, kafka::EffectiveProperties(config));
  for (const auto& [name, value] : properties) TM_TRY(CheckProperty(name));
  // Kerberos runs kinit through a shell, and logs in as the server. It is librdkafka's default SASL
  // mechanism.
  if ((properties["security.protocol"].starts_with("sasl") ||
       config.properties.contains("sasl.mechanisms")) &&
      Lowercase(properties["sasl.mechanisms"]).find("gssapi") != std::string::npos) {
    return UsesServer("Kerberos",
                      "log in with sasl_enabled, sasl_user and sasl_password, or with client_cert");
  }
  return {};
}

Status GuardKafkaCredentials(const Uri& uri) {
  return kafka::UsesOwnAwsIdentity(uri) ? LendsAwsIdentity() : Status();
}

}  // namespace tidemark
