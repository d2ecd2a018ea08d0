#include "sink/oauth.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include "base/text.h"

namespace tidemark {

Result<OAuthToken> OAuthClient::FetchToken(const std::stop_token& stop) const {
  const std::string action = "cannot get a token from " + url_name;
  const auto response = HttpClient(http).SendWithRetries(
      {.url = url, .headers = {"Accept: application/json"}, .body = form}, stop);
  if (!response) return response.error().In(action);
  const auto answer = nlohmann::json::parse(response->body, nullptr, false);
  if (!response->is_ok() || !answer.contains("access_token") ||
      !answer["access_token"].is_string() ||
      !IsHttpHeader("name", answer["access_token"].get<std::string>())) {
    return Error{fmt::format("{}: it answers {}, with no token", action, response->status), remedy,
                 Retry::kWithBackoff};
  }
  // Some servers give expires_in as a string, and some leave it out.
  const std::string given = answer.contains("expires_in") ? answer["expires_in"].dump() : "";
  const auto seconds =
      ParseNumber<uint32_t>(given.starts_with('"') ? given.substr(1, given.size() - 2) : given);
  return OAuthToken{answer["access_token"],
                    std::chrono::seconds(std::max(seconds.value_or(300), 1U))};
}

}  // namespace tidemark
