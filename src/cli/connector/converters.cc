// Connect's converters, as a feed's format.

#include <nlohmann/json.hpp>

#include <array>
#include "base/dump_json.h"
#include "base/text.h"
#include "cli/connector/translation.h"
#include "spec/debezium_options.h"

namespace tidemark::cli {
namespace {

struct Conversion {
  Converter converter = Converter::kJsonWithSchemas;
  std::string registry;
};

// A variable stands for any part that may be a secret.
std::string WithoutSecrets(const std::string& url, bool has_login) {
  const size_t host = url.find("://");
  if (host == std::string::npos || url.find("${") != std::string::npos ||
      url.find('?') != std::string::npos)
    return "https://${REGISTRY_ADDRESS}";
  const size_t at = url.rfind('@');
  if (at == std::string::npos && !has_login) return url;
  return url.substr(0, host + 3) + "${REGISTRY_USER}:${REGISTRY_PASSWORD}@" +
         url.substr(at == std::string::npos ? host + 3 : at + 1);
}

std::string TakeConfluentRegistry(ConnectorSettings& settings, const std::string& prefix) {
  const bool has_login = settings.TakeAll(prefix + "basic.auth.").size() +
                             settings.TakeAll(prefix + "schema.registry.basic.auth.").size() >
                         0;
  const std::string urls = settings.Take(prefix + "schema.registry.url").value_or("");
  for (const char* name : {"schemas.enable", "auto.register.schemas", "schemas.cache.config"})
    settings.Take(prefix + name);
  if (!settings.TakeAll(prefix + "schema.registry.ssl.").empty())
    settings.Advise("give confluent_schema_registry the certificates of " + prefix +
                    "schema.registry.ssl");
  return WithoutSecrets(urls.substr(0, urls.find(',')), has_login);
}

// Apicurio frames a message as Confluent does only under these settings.
std::string TakeApicurioRegistry(ConnectorSettings& settings, const std::string& converter) {
  const std::string prefix = converter + "apicurio.registry.";
  for (const auto& [name, wanted] :
       {std::pair("as-confluent", "true"), std::pair("use-id", "contentid"),
        std::pair("headers.enabled", "false")}) {
    if (settings.TakeWord(prefix + name, "") != wanted)
      settings.Refuse(prefix + name,
                      "messages start with the schema's id, as Confluent's converter writes it");
  }
  for (const char* name : {"auto-register", "find-latest", "dereference-schema"})
    settings.Take(prefix + name);
  const std::string url = settings.Take(prefix + "url").value_or("");
  return WithoutSecrets(url.substr(0, url.find("/apis/")) + "/apis/ccompat/v7",
                        !settings.TakeAll(converter + "apicurio.auth.").empty());
}

// `name` is key.converter or value.converter.
Conversion TakeConversion(ConnectorSettings& settings, const std::string& name, bool is_outbox) {
  const std::string prefix = name + ".";
  const std::optional<std::string> type = settings.Take(name);
  if (!type) {
    // Connect ignores a converter's settings unless the connector names the converter.
    settings.TakeAll(prefix);
    settings.Advise(name +
                    " is the worker's, and is taken for Connect's default, JSON with schemas; if "
                    "it is not, add the worker's settings to the file");
    return {};
  }
  settings.Take(prefix + "replace.null.with.default");
  if (*type == "org.apache.kafka.connect.json.JsonConverter") {
    if (settings.TakeWord(prefix + "decimal.format", "base64") != "base64")
      settings.Refuse(prefix + "decimal.format", "use decimal_handling='double' or 'string'");
    settings.Take(prefix + "schema.registry.url");
    return {settings.TakeWord(prefix + "schemas.enable", "true") == "true"
                ? Converter::kJsonWithSchemas
                : Converter::kJson};
  }
  if (*type == "io.confluent.connect.avro.AvroConverter")
    return {Converter::kAvro, TakeConfluentRegistry(settings, prefix)};
  if (*type == "io.apicurio.registry.utils.converter.AvroConverter")
    return {Converter::kAvro, TakeApicurioRegistry(settings, prefix)};
  settings.TakeAll(prefix);
  if (is_outbox && (type->ends_with(".StringConverter") || type->ends_with(".ByteArrayConverter") ||
                    type->ends_with(".BinaryDataConverter")))
    return {Converter::kString};
  settings.Refuse(name, "there is no equal of " + Abbreviate(*type, 100));
  return {Converter::kJson};
}

void MakePayloadRaw(CreateChangefeed& feed) {
  if (FindOption(feed, "outbox_config") == nullptr) feed.options.push_back({"outbox_config", "{}"});
  std::optional<std::string>& text = FindOption(feed, "outbox_config")->value;
  nlohmann::json config = nlohmann::json::parse(text.value_or("{}"));
  config["raw"] = true;
  text = DumpJson(config);
}

}  // namespace

void TranslateConverters(ConnectorSettings& settings, CreateChangefeed& feed) {
  const bool is_outbox = HasEnvelope(feed, "outbox");
  const Conversion key = TakeConversion(settings, "key.converter", is_outbox);
  const Conversion value = TakeConversion(settings, "value.converter", is_outbox);
  const bool is_avro = value.converter == Converter::kAvro ||
                       (value.converter == Converter::kString && key.converter == Converter::kAvro);
  if (value.converter == Converter::kJsonWithSchemas) feed.options.push_back({"connect_schemas"});
  if (value.converter == Converter::kString) MakePayloadRaw(feed);
  if (is_avro) {
    feed.options.push_back({"format", "avro"});
    feed.options.push_back(
        {"confluent_schema_registry", value.registry.empty() ? key.registry : value.registry});
  }
  if (!key.registry.empty() && !value.registry.empty() && key.registry != value.registry)
    settings.Refuse("key.converter", "keys and values have to share one registry");
  constexpr std::array kKeyFormats{"json", "json_schemas", "string"};
  if (key.converter == Converter::kAvro && !is_avro) {
    settings.Refuse("key.converter", "keys can be in Avro only if values are");
  } else if (key.converter != value.converter && key.converter != Converter::kAvro) {
    feed.options.push_back({"key_format", kKeyFormats.at(static_cast<size_t>(key.converter))});
  }
  for (const char* name : {"schema.name.adjustment.mode", "field.name.adjustment.mode"}) {
    const std::string mode = settings.TakeWord(name, "none");
    if (mode != "none" && (mode != "avro" || !is_avro))
      settings.Refuse(name,
                      "names are adjusted only for Avro, with an underscore for each character "
                      "that it forbids");
  }
}

}  // namespace tidemark::cli
