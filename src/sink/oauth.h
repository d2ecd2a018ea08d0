#pragma once

#include <stop_token>
#include <string>

#include "base/http.h"

namespace tidemark {

struct OAuthToken {
  std::string value;
  Duration lifetime{};
};

// An OAuth 2 client, which fetches tokens with its own credentials.
struct OAuthClient {
  std::string url;
  std::string form;
  HttpConfig http{.timeout = std::chrono::seconds(10)};
  // For an error: what the user calls `url`, and what to check.
  std::string url_name;
  std::string remedy;

  Result<OAuthToken> FetchToken(const std::stop_token& stop) const;
};

}  // namespace tidemark
