#include "sink/iceberg/rest_client.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "aws/signature.h"
#include "base/text.h"

namespace tidemark::iceberg {
namespace {

constexpr size_t kAnswerBytesMax = 256 * kMiB;
constexpr Duration kRequestTimeout = std::chrono::minutes(2);

}  // namespace

Result<std::unique_ptr<RestClient>> RestClient::Open(const Config& config,
                                                     const std::stop_token& stop) {
  const bool is_for_bucket = config.uri.Find("AWS_ENDPOINT").has_value();
  TM_ASSIGN(TlsSettings tls,
            TlsSettings::Read(config.uri, is_for_bucket ? "https:" : config.location));
  HttpConfig http{.tls = std::move(tls), .timeout = kRequestTimeout};
  if (const auto service = config.uri.Find("sigv4_service")) {
    if (service->empty() || PercentEncode(*service) != *service)
      return Error{"sigv4_service is no service's name", "give glue, s3tables or execute-api"};
    TM_ASSIGN(aws::Account account, aws::Account::Read(config.uri, config.uri.authority));
    http.sign = aws::SignerFor(std::move(account), *service);
  }
  auto client = std::make_unique<RestClient>(config, std::move(http), stop);
  TM_TRY(client->ReadCredentials());
  return client;
}

Status RestClient::ReadCredentials() {
  const Uri& uri = config_.uri;
  const bool has_oauth = uri.Find("client_id") || uri.Find("client_secret") ||
                         uri.Find("token_url") || uri.Find("scope");
  const auto service = uri.Find("sigv4_service");
  token_ = Trim(uri.Find("token").value_or(""));
  if (int{has_oauth} + int{service.has_value()} + int{uri.Find("token").has_value()} > 1) {
    return Error{"the URI has several ways to sign in to the catalog",
                 "give one of token, client_id with client_secret, and sigv4_service"};
  }
  if (uri.Find("token") && (token_.empty() || !IsHttpHeader("name", token_)))
    return Error{"token is empty, or holds a control character", "give the token alone"};
  if (!has_oauth) return {};
  const std::string id = uri.Find("client_id").value_or("");
  const std::string secret = uri.Find("client_secret").value_or("");
  if (id.empty() || secret.empty())
    return Error{"OAuth needs client_id and client_secret", "give both"};
  oauth_ = {
      .url = uri.Find("token_url").value_or(config_.location + "/v1/oauth/tokens"),
      .form = fmt::format("grant_type=client_credentials&client_id={}&client_secret={}&scope={}",
                          PercentEncode(id), PercentEncode(secret),
                          PercentEncode(uri.Find("scope").value_or("catalog"))),
      .url_name = "token_url",
      .remedy = "check token_url, client_id, client_secret and scope"};
  if (!IsHttpUrl(oauth_->url)) return Error{"token_url is no HTTP URL", "write https://host/path"};
  // The URI's certificates are the catalog's. Another server has a public one.
  if (ServerOfUrl(oauth_->url) == ServerOfUrl(config_.location)) {
    TM_ASSIGN(oauth_->http.tls, TlsSettings::Read(uri));
  }
  return {};
}

Result<HttpResponse> RestClient::Send(const char* method, const std::string& route,
                                      std::string_view body) {
  HttpRequest request{.method = method,
                      .url = config_.location + "/v1/" + route,
                      .headers = {"Content-Type: application/json"},
                      .body = body,
                      .answer_bytes_max = kAnswerBytesMax};
  if (!config_.uri.Find("AWS_ACCESS_KEY_ID"))
    request.headers.emplace_back("X-Iceberg-Access-Delegation: vended-credentials");
  TM_ASSIGN(HttpResponse response, SendOnce(request));
  constexpr long kTokenExpired = 419;
  if (!oauth_ || (response.status != 401 && response.status != kTokenExpired)) return response;
  renew_at_ = {};
  return SendOnce(std::move(request));
}

Result<HttpResponse> RestClient::SendOnce(HttpRequest request) {
  if (oauth_ && MonotonicNow() >= renew_at_) {
    TM_ASSIGN(const OAuthToken token, oauth_->FetchToken(stop_));
    token_ = token.value;
    renew_at_ = MonotonicNow() + token.lifetime * 3 / 4;
  }
  if (!token_.empty()) request.headers.push_back("Authorization: Bearer " + token_);
  auto response = request.method == std::string_view("GET") ? http_.SendWithRetries(request, stop_)
                                                            : http_.Send(request, stop_);
  if (!response) return response.error().In("cannot reach the catalog at " + config_.location);
  return response;
}

Error RestClient::ErrorOf(const HttpResponse& response, std::string_view action) const {
  Error error{fmt::format("cannot {}: the catalog answers {}", action, response.status),
              "check the catalog's address and its warehouse"};
  if (response.status == 401) {
    // The answer may quote the credentials.
    error.remedy = "check token, client_id and client_secret, or sigv4_service and AWS_REGION";
    return error;
  }
  const auto json = nlohmann::json::parse(response.body, nullptr, false);
  const nlohmann::json::json_pointer path("/error/message");
  if (json.is_object() && json.contains(path) && json.at(path).is_string()) {
    std::string message = json.at(path);
    for (size_t at = 0; !token_.empty() && (at = message.find(token_, at)) != std::string::npos;
         at += 8)
      message.replace(at, token_.size(), "redacted");
    error.cause += ": " + Abbreviate(OneLine(message), 300);
  }
  if (response.status == 403)
    error.remedy = "let these credentials create namespaces and tables, and write to them";
  if (response.is_transient() || response.status == 409) {
    error.remedy = "check the catalog; nothing is lost";
    error.retry = Retry::kWithBackoff;
  }
  return error;
}

}  // namespace tidemark::iceberg
