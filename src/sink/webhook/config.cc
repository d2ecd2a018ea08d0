#include "sink/webhook/config.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include "base/text.h"
#include "sink/extra_headers.h"

namespace tidemark::webhook {
namespace {

using nlohmann::json;

// The Flush limits of webhook_sink_config. Zero means "not given".
struct Flush {
  uint64_t messages = 0;
  uint64_t bytes = 0;
};

Status ReadCount(const std::string& name, const json& value, uint64_t& count) {
  if (!value.is_number_unsigned()) return Error{name + " is not valid", "make it a whole number"};
  count = value.get<uint64_t>();
  return {};
}

Status ReadDuration(const std::string& name, const json& value, Duration& duration) {
  if (!value.is_string())
    return Error{name + " is not valid", R"(make it a duration such as "1s")"};
  TM_ASSIGN(duration, ParseDuration(value.get<std::string>()));
  return {};
}

Status ApplyWebhookMember(const std::string& name, const json& value, Flush& flush,
                          Config& config) {
  const std::string key = Lowercase(name);
  if (key == "flush" || key == "retry") {
    if (!value.is_object()) return Error{name + " is not valid", "make it an object"};
    for (const auto& member : value.items()) {
      TM_TRY(ApplyWebhookMember(name + "." + member.key(), member.value(), flush, config));
    }
    return {};
  }
  if (key == "flush.messages") return ReadCount(name, value, flush.messages);
  if (key == "flush.bytes") return ReadCount(name, value, flush.bytes);
  if (key == "flush.frequency") return ReadDuration(name, value, config.linger);
  if (key == "retry.backoff") return ReadDuration(name, value, config.backoff);
  if (key == "retry.max") {
    return ReadCount(name, value == "inf" ? json(UINT64_MAX) : value, config.retries_max);
  }
  return Error{
      fmt::format("there is no member {}", Abbreviate(name, 60)),
      fmt::format("did you mean {}?",
                  Nearest(name, {"Flush", "Flush.Messages", "Flush.Bytes", "Flush.Frequency",
                                 "Retry", "Retry.Max", "Retry.Backoff"}))};
}

Status ApplyWebhookConfig(const std::string& text, Config& config) {
  if (text.empty()) return {};
  const json object = json::parse(text, nullptr, false);
  if (!object.is_object()) {
    return Error{"it is not a JSON object",
                 R"(write it like '{"Flush": {"Messages": 100, "Frequency": "1s"}}')"};
  }
  Flush flush;
  for (const auto& member : object.items()) {
    TM_TRY(ApplyWebhookMember(member.key(), member.value(), flush, config));
  }
  if (config.linger == Duration::zero()) {
    if (flush.messages == 0 && flush.bytes == 0) return {};
    return Error{"with Flush.Messages or Flush.Bytes alone, a batch might never fill",
                 R"(add "Frequency": "1s" beside it)"};
  }
  config.messages_max = flush.messages == 0 ? SIZE_MAX : flush.messages;
  config.bytes_max = flush.bytes == 0 ? SIZE_MAX : flush.bytes;
  return {};
}

Status ReadHeaders(const SinkOptions& options, Config& config) {
  Headers headers{{"Content-Type", config.is_csv ? "text/csv" : "application/json"}};
  if (options.compression != Compression::kNone) {
    headers["Content-Encoding"] = options.compression == Compression::kGzip ? "gzip" : "zstd";
  }
  if (!options.webhook_auth_header.empty()) headers["Authorization"] = options.webhook_auth_header;
  TM_ASSIGN(const Headers extra, ReadExtraHeaders(options.extra_headers));
  for (const auto& header : extra) {
    const std::string name = Lowercase(header.first);
    if (name == "content-length" || name == "transfer-encoding" ||
        std::ranges::any_of(headers,
                            [&](const auto& old) { return Lowercase(old.first) == name; })) {
      return Error{fmt::format("the header {} is set already", Abbreviate(name, 60)),
                   "remove it from extra_headers"};
    }
    headers.insert(header);
  }
  for (const auto& [name, value] : headers) {
    if (!IsHttpHeader(name, value)) {
      return Error{"a header in webhook_auth_header or extra_headers is not valid",
                   "give each a plain name, and a value on one line"};
    }
    config.headers.push_back(fmt::format("{}: {}", name, value));
  }
  return {};
}

}  // namespace

Result<Config> Config::Read(const Uri& uri, const SinkOptions& options, Format format) {
  const std::string scheme = uri.scheme.substr(uri.scheme.rfind('-') + 1);
  Config config{
      .url = scheme + uri.TextWithout(TlsSettings::kParameters).substr(uri.scheme.size()),
      .name = fmt::format("{}://{}", scheme, uri.authority.substr(uri.authority.rfind('@') + 1)),
      .path = uri.path,
      .http = {.timeout = options.webhook_timeout},
      .is_csv = format == Format::kCsv,
      .compression = options.compression};
  if (!IsHttpUrl(config.url) || config.url.find('#') != std::string::npos) {
    return Error{"the webhook's URL is not valid",
                 "write webhook-https://host/path, with %XX for a space or # and, in a password, "
                 "for @ and /"};
  }
  TM_ASSIGN(config.http.tls, TlsSettings::Read(uri, config.url));
  TM_TRY(ReadHeaders(options, config));
  const Status applied = ApplyWebhookConfig(options.webhook_sink_config, config);
  if (!applied) return applied.error().In("webhook_sink_config");
  config.backoff = std::max<Duration>(config.backoff, std::chrono::milliseconds(1));
  return config;
}

}  // namespace tidemark::webhook
