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

struct HttpRequest;

// The settings that apply to every request of an HttpClient.
struct HttpConfig {
  TlsSettings tls;
  Duration timeout{};  // For a whole request. Zero gives up only after a minute of silence.
  std::string user;    // For basic authentication.
  std::string password;
  // If set, the calls that block add a signature to each try with this function.
  std::function<Status(HttpRequest& request, const std::stop_token& stop)> sign;
  bool uses_proxy = true;  // Whether to use the proxy that the environment names.
};

struct HttpRequest {
  const char* method = "POST";
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  std::string_view body;  // The caller keeps these bytes alive until the request has ended.
  size_t answer_bytes_max = kMiB;  // The rest of the response's body is dropped.
  Duration timeout{};              // If set, this replaces the client's timeout.
  // If set, this function receives the response's body in pieces, as they arrive.
  std::function<void(std::string_view piece)> on_answer;
};

struct HttpResponse {
  long status = 0;
  std::string body;
  std::map<std::string, std::string> headers;  // By name, in lower case.
  Duration retry_after{};                      // At most an hour.

  bool is_ok() const { return status / 100 == 2; }
  // Whether the same request may succeed later.
  bool is_transient() const { return status == 408 || status == 429 || status >= 500; }
};

// Sends HTTP and HTTPS requests, and keeps connections open between them. The client follows no
// redirect, and repeats a request by itself if the kept connection has closed. An error means that
// no response came, and never quotes the URL. For one thread at a time, except that any thread may
// call Wake.
class HttpClient {
 public:
  struct Ended {
    size_t id = 0;
    Result<HttpResponse> response;
  };

  explicit HttpClient(HttpConfig config);
  ~HttpClient();  // Abandons the requests that are running.

  // Starts a request, whose result Poll returns. No other running request may have this `id`.
  void Start(size_t id, const HttpRequest& request);
  // Works on the requests until one ends, Wake is called, or `timeout` has passed.
  std::vector<Ended> Poll(Duration timeout);
  void Wake();

  // The next three calls block, and require that no other request is running. Connect only opens a
  // connection, within 5s.
  Status Connect(const std::string& url, const std::stop_token& stop);
  Result<HttpResponse> Send(const HttpRequest& request, const std::stop_token& stop);
  // Tries up to four times, while no response comes or `is_transient` calls the response transient.
  Result<HttpResponse> SendWithRetries(
      const HttpRequest& request, const std::stop_token& stop,
      const std::function<bool(const HttpResponse&)>& is_transient = &HttpResponse::is_transient);

 private:
  struct State;

  Status StartSigned(HttpRequest request, const std::stop_token& stop);
  Result<HttpResponse> Await(const std::stop_token& stop);

  std::unique_ptr<State> state_;
};

// Whether libcurl can send to `url`.
bool IsHttpUrl(const std::string& url);
// The scheme, the host and the port to which libcurl would send requests for `url`.
std::string ServerOfUrl(const std::string& url);
// Whether `name` and `value` make exactly one valid header.
bool IsHttpHeader(std::string_view name, std::string_view value);
// Escapes all but letters, digits, "-._~" and `kept`, in upper-case hexadecimal.
std::string PercentEncode(std::string_view text, std::string_view kept = "");

}  // namespace tidemark
