#include "sink/kafka/oauth.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include "base/text.h"

namespace tidemark::kafka {

Result<OAuthClient> OAuthClient::Read(const Uri& uri) {
  OAuthClient client{.id = uri.Find("sasl_client_id").value_or(""),
                     .url = uri.Find("sasl_token_url").value_or("")};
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
  client.http = {.timeout = std::chrono::seconds(10),
                 .user = PercentEncode(client.id),
                 .password = PercentEncode(secret)};
  TM_ASSIGN(client.http.tls, TlsSettings::Read(uri));
  return client;
}

Result<Token> OAuthClient::FetchToken(const std::stop_token& stop) const {
  constexpr std::string_view kAction = "cannot get a token from sasl_token_url";
  const auto response = HttpClient(http).SendWithRetries(
      {.url = url, .headers = {"Accept: application/json"}, .body = form}, stop);
  if (!response) return response.error().In(kAction);
  const auto answer = nlohmann::json::parse(response->body, nullptr, false);
  if (!response->is_ok() || !answer.contains("access_token") ||
      !answer["access_token"].is_string()) {
    return Error{fmt::format("{}: it answers {}, with no token", kAction, response->status),
                 "check sasl_client_id, sasl_client_secret and sasl_scopes", Retry::kWithBackoff};
  }
  // Some servers give expires_in as a string, and some leave it out.
  const std::string given = answer.contains("expires_in") ? answer["expires_in"].dump() : "";
  const auto seconds =
      ParseNumber<uint32_t>(given.starts_with('"') ? given.substr(1, given.size() - 2) : given);
  return Token{answer["access_token"], std::chrono::seconds(std::max(seconds.value_or(300), 1U))};
}

}  // namespace tidemark::kafka
