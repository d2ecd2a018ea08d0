#include "encode/avro/registry.h"

#include <fmt/format.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "base/json_string.h"
#include "base/text.h"
#include "base/wait.h"
#include "base/wire.h"

namespace tidemark {
namespace {

Error Refusal(const HttpResponse& response) {
  const auto answer = nlohmann::json::parse(response.body, nullptr, false);
  const bool has_message = answer.contains("message") && answer["message"].is_string();
  Error error{
      fmt::format(
          "the schema registry answers {}{}{}", response.status, has_message ? ": " : "",
          has_message ? Abbreviate(OneLine(answer["message"].get<std::string>()), 500) : ""),
      "check that the URL is that of an API in Confluent's style"};
  if (response.is_transient()) {
    error.remedy = "check the registry; nothing is lost";
    error.retry = Retry::kWithBackoff;
  } else if (response.status == 401 || response.status == 403) {
    error.remedy = "give a user who may register schemas, as in https://user:password@host";
  } else if (response.status == 409) {
    error.remedy =
        "a column has changed its type, or the subject is another table's; set the subject's "
        "compatibility to NONE, or give another avro_schema_prefix, and resume the feed";
  }
  return error;
}

}  // namespace

Result<std::shared_ptr<SchemaRegistry>> SchemaRegistry::Open(const std::string& url,
                                                             const std::stop_token& stop) {
  auto registry = std::make_shared<SchemaRegistry>();
  if (url.empty()) return registry;
  registry->url_ = url.substr(0, url.find('?'));
  while (registry->url_.ends_with('/')) registry->url_.pop_back();
  if (!IsHttpUrl(registry->url_) || registry->url_.find('#') != std::string::npos) {
    return Error{"it is not an HTTP URL",
                 "write 'https://user:password@host:8081', with %XX for each of @ / # ? in those"};
  }
  TM_ASSIGN(const Uri uri, Uri::Parse(url));
  std::vector<std::string_view> known{"timeout"};
  known.insert(known.end(), TlsSettings::kParameters.begin(), TlsSettings::kParameters.end());
  TM_TRY(uri.CheckParameters(known));
  HttpConfig config;
  TM_ASSIGN(config.tls, TlsSettings::Read(uri, url));
  TM_ASSIGN(config.timeout, ParseDuration(uri.Find("timeout").value_or("30s")));
  registry->client_.emplace(std::move(config));

  // Only some statuses count as a refusal, since not every server has this route, and not every
  // user may read it.
  TM_ASSIGN(const HttpResponse response, registry->Send({.method = "GET", .url = "/mode"}, stop));
  if (response.status == 401 || response.status / 100 == 3 || response.status > 501) {
    return Refusal(response);
  }
  return registry;
}

Result<RegisteredSchema> SchemaRegistry::Register(const std::string& subject, std::string schema,
                                                  const std::stop_token& stop) {
  const std::lock_guard lock(mutex_);
  const std::string* text = &*schemas_.insert(std::move(schema)).first;
  std::string& frame = frames_[{subject, text}];
  if (client_ && frame.empty()) {
    auto fetched = FetchFrame(subject, *text, stop);
    if (!fetched) return fetched.error().In("cannot register a schema under " + subject);
    frame = *fetched;
  }
  return RegisteredSchema{text, frame};
}

Result<std::string> SchemaRegistry::Fetch(uint32_t id, const std::stop_token& stop) {
  const std::lock_guard lock(mutex_);
  TM_ASSIGN(const HttpResponse response, Send({.method = "GET",
                                               .url = fmt::format("/schemas/ids/{}", id),
                                               .answer_bytes_max = 64 * kMiB},
                                              stop));
  const auto answer = nlohmann::json::parse(response.body, nullptr, false);
  if (!response.is_ok() || !answer.contains("schema") || !answer["schema"].is_string()) {
    return Refusal(response).In(fmt::format("cannot get schema {}", id));
  }
  return answer["schema"].get<std::string>();
}

Result<HttpResponse> SchemaRegistry::Send(HttpRequest request, const std::stop_token& stop) {
  request.url = url_ + request.url;
  TM_CHECK(client_.has_value());
  return client_->SendWithRetries(request, stop);
}

Result<std::string> SchemaRegistry::FetchFrame(const std::string& subject,
                                               const std::string& schema,
                                               const std::stop_token& stop) {
  const std::string body = fmt::format(R"({{"schema":{}}})", JsonString(schema));
  const HttpRequest request{.url = fmt::format("/subjects/{}/versions", PercentEncode(subject)),
                            .headers = {"Content-Type: application/vnd.schemaregistry.v1+json"},
                            .body = body};
  TM_ASSIGN(HttpResponse response, Send(request, stop));
  // Retry a conflict, since Apicurio also answers 409 to the later of two first registrations that
  // overlap.
  for (int tries = 0; response.status == 409 && tries < 2; ++tries) {
    TM_TRY(Sleep(std::chrono::milliseconds(200), stop));
    TM_ASSIGN(response, Send(request, stop));
  }
  const auto answer = nlohmann::json::parse(response.body, nullptr, false);
  if (!response.is_ok() || !answer.contains("id") || !answer["id"].is_number_unsigned() ||
      answer["id"] > INT32_MAX) {
    return Refusal(response);
  }
  std::string frame(1, '\0');
  AppendBigEndian(answer["id"].get<uint32_t>(), frame);
  return frame;
}

}  // namespace tidemark
