#pragma once

#include <optional>
#include <stop_token>

#include "base/http.h"
#include "sink/iceberg/config.h"
#include "sink/oauth.h"

namespace tidemark::iceberg {

// Sends requests to a REST catalog, with the credentials that the URI gives. For one thread.
class RestClient {
 public:
  // The arguments must outlive the client.
  static Result<std::unique_ptr<RestClient>> Open(const Config& config,
                                                  const std::stop_token& stop);
  RestClient(const Config& config, HttpConfig http, const std::stop_token& stop)
      : config_(config), http_(std::move(http)), stop_(stop) {}

  // `route` follows /v1/, and is escaped. Only a GET is repeated after a fault.
  Result<HttpResponse> Send(const char* method, const std::string& route,
                            std::string_view body = {});
  // `action` says what has failed, as in "load public.orders".
  Error ErrorOf(const HttpResponse& response, std::string_view action) const;

 private:
  Status ReadCredentials();
  Result<HttpResponse> SendOnce(HttpRequest request);

  const Config& config_;
  HttpClient http_;
  const std::stop_token& stop_;
  std::string token_;
  std::optional<OAuthClient> oauth_;
  Instant renew_at_;
};

}  // namespace tidemark::iceberg
