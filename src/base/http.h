#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/tls_settings.h"
#include "base/units.h"

namespace tidemark {

struct HttpConfig {
  TlsSettings tls;
  Duration timeout{};  // For a whole request. Zero gives up only after a minute of silence.
  std::string user;    // With the password, for basic authentication, or to sign for AWS.
  std::string password;
  std::string aws_scope;   // "REGION:SERVICE", to sign requests.
  bool uses_proxy = true;  // The one that the environment names.
};

struct HttpRequest {
  const char* method = "POST";
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  std::string_view body;             // It lasts until the request has ended.
  size_t answer_bytes_max = kMiB;    // The rest of the response's body is dropped.
  Duration timeout{};                // If set, in place of the client's.
  // If set, it takes the response's body in pieces, as they come.
  std::function<void(std::string_view piece)> on_answer;
};

struct HttpResponse {
  long status = 0;
  std::string body;
  std::map<std::string, std::string> headers;  // By name, in lower case.
  Duration retry_after{};                      // At most an hour.

  bool is_ok() const { return status / 100 == 2; }
  // Whether the same request may succeed later.
  bool is_passing() const { return status == 408 || status == 429 || status >= 500; }
};

// HTTP and HTTPS, over connections that it keeps. It follows no redirect, and by itself repeats a
// request whose kept connection has closed. An error means that no answer came, and never quotes
// the URL. For one thread at a time, Wake aside.
class HttpClient {
 public:
  struct Ended {
    size_t id = 0;
    Result<HttpResponse> response;
  };

  explicit HttpClient(HttpConfig config);
  ~HttpClient();  // Abandons the requests that are running.

  // No other running request has this `id`.
  void Start(size_t id, const HttpRequest& request);
  // Works on the requests until one ends, Wake is called, or `timeout` has passed.
  std::vector<Ended> Poll(Duration timeout);
  void Wake();

  // These three need that no other request is running. The first only connects, within 5s.
  Status Connect(const std::string& url, const std::stop_token& stop);
  Result<HttpResponse> Send(const HttpRequest& request, const std::stop_token& stop);
  // Tries up to four times, while there is no answer or a passing one.
  Result<HttpResponse> SendWithRetries(
      const HttpRequest& request, const std::stop_token& stop,
      const std::function<bool(const HttpResponse&)>& is_passing = &HttpResponse::is_passing);

 private:
  struct State;

  Result<HttpResponse> Await(const std::stop_token& stop);

  std::unique_ptr<State> state_;
};

// Whether libcurl can send to `url`.
bool IsHttpUrl(const std::string& url);
// The scheme, the host and the port that libcurl would send such a URL's requests to.
std::string OriginOfUrl(const std::string& url);
// Whether the two make one header, and nothing more.
bool IsHttpHeader(std::string_view name, std::string_view value);
// Escapes all but letters, digits, "-._~" and `kept`, in upper-case hexadecimal.
std::string PercentEncode(std::string_view text, std::string_view kept = "");

}  // namespace tidemark
