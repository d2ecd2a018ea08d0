#pragma once

#include <stop_token>
#include <string>

#include <array>
#include "base/http.h"

namespace tidemark::kafka {

struct Token {
  std::string value;
  Duration lifetime{};
};

// An OAuth 2 client, which fetches the tokens for SASL's OAUTHBEARER.
struct OAuthClient {
  static constexpr std::array<std::string_view, 5> kParameters{
      "sasl_client_id", "sasl_client_secret", "sasl_token_url", "sasl_scopes", "sasl_grant_type"};

  std::string id;
  std::string url;
  std::string form;
  HttpConfig http;

  static Result<OAuthClient> Read(const Uri& uri);
  Result<Token> FetchToken(const std::stop_token& stop) const;
};

}  // namespace tidemark::kafka
