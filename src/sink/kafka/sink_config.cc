#include "sink/kafka/sink_config.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/text.h"

namespace tidemark::kafka {
namespace {

using nlohmann::json;

Error Invalid(std::string_view name, std::string_view wanted) {
  return {fmt::format("{} is not valid", name), fmt::format("make it {}", wanted)};
}

// Zero leaves the producer's default. Of two limits on one property, the lower holds.
Status SetLimit(std::string_view name, const json& value, const std::string& property,
                Properties& properties) {
  if (!value.is_number_unsigned()) return Invalid(name, "a whole number");
  const auto limit = value.get<uint64_t>();
  if (limit == 0) return {};
  std::string& setting = properties[property];
  setting = std::to_string(std::min(limit, ParseNumber<uint64_t>(setting).value_or(limit)));
  return {};
}

Status SetWord(std::string_view name, const json& value, const Properties& words,
               std::string& setting) {
  const auto found = words.find(value.is_string() ? Lowercase(value.get<std::string>()) : "");
  if (found != words.end()) {
    setting = found->second;
    return {};
  }
  std::vector<std::string> valid;
  for (const auto& word : words) valid.push_back(Enclose(word.first, '"'));
  return Invalid(name, "one of " + Join(valid, ", "));
}

Status SetFrequency(std::string_view name, const json& value, Properties& properties) {
  if (!value.is_string()) return Invalid(name, R"(a duration such as "5ms")");
  TM_ASSIGN(const Duration linger, ParseDuration(value.get<std::string>()));
  properties["linger.ms"] = fmt::format("{:.3f}", static_cast<double>(linger.count()) / 1e6);
  return {};
}

Status ApplyMember(const std::string& name, const json& value, Properties& properties) {
  const std::string key = Lowercase(name);
  if (key == "flush") {
    if (!value.is_object()) return Invalid(name, "an object");
    for (const auto& member : value.items()) {
      TM_TRY(ApplyMember(name + "." + member.key(), member.value(), properties));
    }
  } else if (key == "flush.messages" || key == "flush.maxmessages") {
    return SetLimit(name, value, "batch.num.messages", properties);
  } else if (key == "flush.bytes") {
    return SetLimit(name, value, "batch.size", properties);
  } else if (key == "flush.frequency") {
    return SetFrequency(name, value, properties);
  } else if (key == "requiredacks") {
    return SetWord(name, value, {{"all", "all"}, {"one", "1"}, {"none", "0"}}, properties["acks"]);
  } else if (key == "compression") {
    return SetWord(name, value,
                   {{"none", "none"},
                    {"gzip", "gzip"},
                    {"snappy", "snappy"},
                    {"lz4", "lz4"},
                    {"zstd", "zstd"}},
                   properties["compression.codec"]);
  } else if (key == "compressionlevel") {
    if (!value.is_number_integer()) return Invalid(name, "a whole number");
    properties["compression.level"] = std::to_string(value.get<int64_t>());
  } else if (key == "clientid") {
    if (!value.is_string()) return Invalid(name, "a string");
    properties["client.id"] = value.get<std::string>();
  } else if (key == "version") {
    LogWarning("Version in kafka_sink_config has no effect: the producer asks each broker");
  } else {
    return Error{fmt::format("there is no member {}", Abbreviate(name, 60)),
                 fmt::format("did you mean {}?",
                             Nearest(name, {"Flush", "Flush.Messages", "Flush.MaxMessages",
                                            "Flush.Bytes", "Flush.Frequency", "RequiredAcks",
                                            "Compression", "CompressionLevel", "ClientID"}))};
  }
  return {};
}

}  // namespace

Status ApplySinkConfig(std::string_view text, Properties& properties) {
  const json config = json::parse(text, nullptr, false);
  if (!config.is_object()) {
    return Error{"kafka_sink_config is not a JSON object",
                 R"(write it like '{"Flush": {"Frequency": "5ms"}, "Compression": "ZSTD"}')"};
  }
  for (const auto& member : config.items()) {
    if (const Status applied = ApplyMember(member.key(), member.value(), properties); !applied) {
      return applied.error().In("kafka_sink_config");
    }
  }
  return {};
}

}  // namespace tidemark::kafka
