#include "base/http.h"

#include <absl/strings/ascii.h>
#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <new>

#include "base/text.h"
#include "base/wait.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

long Milliseconds(Duration duration) {
  return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
}

// Holds the libcurl handle and the buffers of one request, from its start to its end.
struct Transfer {
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{nullptr, curl_slist_free_all};
  std::string body;
  size_t body_bytes_max = 0;
  bool uses_tls = false;
  std::function<void(std::string_view piece)> on_answer;
  std::array<char, CURL_ERROR_SIZE> problem{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{curl_easy_init(), curl_easy_cleanup};

  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(handle.get(), option, value);
  }

  void SetPem(CURLoption option, const std::string& pem) {
    curl_blob blob{const_cast<char*>(pem.data()), pem.size(), CURL_BLOB_COPY};
    if (!pem.empty()) Set(option, &blob);
  }

  void AddHeader(const std::string& header) {
    headers.reset(curl_slist_append(headers.release(), header.c_str()));
    if (headers == nullptr) throw std::bad_alloc();
  }

  static size_t Receive(char* data, size_t /*one*/, size_t size, void* transfer) {
    Transfer& self = *static_cast<Transfer*>(transfer);
    if (self.on_answer) self.on_answer({data, size});
    self.body.append(data, std::min(size, self.body_bytes_max - self.body.size()));
    return size;
  }

  void Configure(const HttpConfig& config) {
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    Set(CURLOPT_NOSIGNAL, 1L);
    if (!config.uses_proxy) Set(CURLOPT_PROXY, "");
    Set(CURLOPT_QUICK_EXIT, 1L);  // A stop does not wait for the name resolver.
    Set(CURLOPT_PATH_AS_IS, 1L);
    Set(CURLOPT_USERAGENT, "tidemark");
    Set(CURLOPT_TCP_KEEPALIVE, 1L);
    Set(CURLOPT_ERRORBUFFER, problem.data());
    Set(CURLOPT_WRITEFUNCTION, &Receive);
    Set(CURLOPT_WRITEDATA, this);
    Set(CURLOPT_TIMEOUT_MS, Milliseconds(config.timeout));
    if (config.timeout == 0s) {
      Set(CURLOPT_CONNECTTIMEOUT, 10L);
      Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
      Set(CURLOPT_LOW_SPEED_TIME, 60L);
    }
    SetPem(CURLOPT_CAINFO_BLOB, config.tls.ca);
    SetPem(CURLOPT_SSLCERT_BLOB, config.tls.certificate);
    SetPem(CURLOPT_SSLKEY_BLOB, config.tls.key);
    // Without a password here, OpenSSL would ask for the key's password on the terminal.
    Set(CURLOPT_KEYPASSWD, "");
    Set(CURLOPT_SSL_VERIFYPEER, config.tls.skips_verification ? 0L : 1L);
    Set(CURLOPT_SSL_VERIFYHOST, config.tls.skips_verification ? 0L : 2L);
    if (!config.user.empty()) {
      Set(CURLOPT_USERNAME, config.user.c_str());
      Set(CURLOPT_PASSWORD, config.password.c_str());
    }
  }

  void Describe(const HttpRequest& request, bool is_signed) {
    on_answer = request.on_answer;
    uses_tls = request.url.starts_with("https:");
    body_bytes_max = on_answer ? 0 : request.answer_bytes_max;
    if (request.timeout > 0s) Set(CURLOPT_TIMEOUT_MS, Milliseconds(request.timeout));
    Set(CURLOPT_URL, request.url.c_str());
    Set(CURLOPT_CUSTOMREQUEST, request.method);
    if (request.method == std::string_view("HEAD")) Set(CURLOPT_NOBODY, 1L);
    if (request.method[0] == 'P') {  // POST and PUT.
      Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      Set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    }
    for (const std::string& header : request.headers) AddHeader(header);
    // An empty Expect turns off libcurl's own Expect header, which it adds above 1MB. A signed
    // request keeps that, since S3 closes the connection rather than read a body that it refuses.
    if (!is_signed) AddHeader("Expect:");
    Set(CURLOPT_HTTPHEADER, headers.get());
  }

  Result<HttpResponse> Outcome(CURLcode code) {
    if (code != CURLE_OK) return Failure(code);
    HttpResponse response{.body = std::move(body)};
    curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
    curl_off_t seconds = 0;
    curl_easy_getinfo(handle.get(), CURLINFO_RETRY_AFTER, &seconds);
    response.retry_after = std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, 3600));
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(handle.get(), CURLH_HEADER, -1, header)) != nullptr) {
      response.headers[Lowercase(header->name)] = header->value;
    }
    return response;
  }

  Error Failure(CURLcode code) const {
    const std::string cause = OneLine(problem[0] != 0 ? problem.data() : curl_easy_strerror(code));
    const char* remedy = "check the address, and that the server is up";
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      remedy = "check ca_cert, and that the server's certificate names this host";
    } else if (code == CURLE_SSL_CERTPROBLEM) {
      remedy = "check client_cert and client_key, which must have no password";
    } else if (code == CURLE_SSL_CONNECT_ERROR) {
      remedy = "check that the server speaks TLS on this port, and whether it wants client_cert";
    } else if (uses_tls && (code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR)) {
      // In TLS 1.3 a server refuses a client's certificate only after the handshake.
      remedy = "check that the server is up, and whether it wants another client_cert";
    }
    return {cause, remedy, Retry::kWithBackoff};
  }
};

CURLM* NewMulti() {
  static const CURLcode initialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* multi = curl_multi_init();
  TM_CHECK(initialized == CURLE_OK && multi != nullptr);
  // By default libcurl keeps four connections for each running request, and so none while idle.
  curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, 64L);
  return multi;
}

}  // namespace

struct HttpClient::State {
  HttpConfig config;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi{NewMulti(), curl_multi_cleanup};
  std::map<size_t, Transfer> running;

  void Remove(size_t id) {
    curl_multi_remove_handle(multi.get(), running.at(id).handle.get());
    running.erase(id);
  }

  std::vector<Ended> Work() {
    std::vector<Ended> ended;
    int count = 0;
    curl_multi_perform(multi.get(), &count);
    while (const CURLMsg* message = curl_multi_info_read(multi.get(), &count)) {
      auto& [id, transfer] = *std::ranges::find(
          running, message->easy_handle, [](auto& entry) { return entry.second.handle.get(); });
      ended.push_back({id, transfer.Outcome(message->data.result)});
      Remove(ended.back().id);
    }
    return ended;
  }
};

HttpClient::HttpClient(HttpConfig config) : state_(new State{std::move(config)}) {}

HttpClient::~HttpClient() {
  for (const auto& [id, transfer] : state_->running) {
    curl_multi_remove_handle(state_->multi.get(), transfer.handle.get());
  }
}

void HttpClient::Start(size_t id, const HttpRequest& request) {
  const auto [entry, is_new] = state_->running.try_emplace(id);
  Transfer& transfer = entry->second;
  TM_CHECK(is_new && transfer.handle != nullptr);

  transfer.Configure(state_->config);
  transfer.Describe(request, state_->config.sign != nullptr);
  TM_CHECK(curl_multi_add_handle(state_->multi.get(), transfer.handle.get()) == CURLM_OK);
}

std::vector<HttpClient::Ended> HttpClient::Poll(Duration timeout) {
  if (auto ended = state_->Work(); !ended.empty()) return ended;
  const auto wait = static_cast<int>(Milliseconds(std::clamp<Duration>(timeout, 0s, 1h)));
  curl_multi_poll(state_->multi.get(), nullptr, 0, wait, nullptr);
  return state_->Work();
}

void HttpClient::Wake() { curl_multi_wakeup(state_->multi.get()); }

Status HttpClient::Connect(const std::string& url, const std::stop_token& stop) {
  Start(0, {.url = url});
  state_->running.at(0).Set(CURLOPT_CONNECT_ONLY, 1L);
  state_->running.at(0).Set(CURLOPT_TIMEOUT, 5L);
  TM_TRY(Await(stop));
  return {};
}

Result<HttpResponse> HttpClient::Send(const HttpRequest& request, const std::stop_token& stop) {
  TM_TRY(StartSigned(request, stop));
  return Await(stop);
}

Status HttpClient::StartSigned(HttpRequest request, const std::stop_token& stop) {
  if (state_->config.sign) TM_TRY(state_->config.sign(request, stop));
  Start(0, request);
  return {};
}

Result<HttpResponse> HttpClient::Await(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { Wake(); });
  while (!stop.stop_requested()) {
    if (auto ended = Poll(kForever); !ended.empty()) return std::move(ended.front().response);
  }
  state_->Remove(0);
  return Stopped();
}

Result<HttpResponse> HttpClient::SendWithRetries(
    const HttpRequest& request, const std::stop_token& stop,
    const std::function<bool(const HttpResponse&)>& is_transient) {
  for (Duration pause = 100ms;; pause *= 3) {
    TM_TRY(StartSigned(request, stop));
    auto response = Await(stop);
    const bool may_pass = response ? is_transient(*response) : !response.error().stopped();
    if (!may_pass || pause > 1s) return response;
    TM_TRY(Sleep(response ? std::max(pause, response->retry_after) : pause, stop));
  }
}

bool IsHttpUrl(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  // With a third slash, libcurl would take the path for the host.
  return (url.starts_with("http://") || url.starts_with("https://")) &&
         url[url.find("//") + 2] != '/' &&
         curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
}

std::string ServerOfUrl(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, 0);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return std::string(text == nullptr ? "" : text);
  };
  const std::string port = part(CURLUPART_PORT);
  return part(CURLUPART_SCHEME) + "://" + part(CURLUPART_HOST) + (port.empty() ? "" : ":") + port;
}

bool IsHttpHeader(std::string_view name, std::string_view value) {
  const auto is_token = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("!#$%&'*+-.^_`|~").find(c) != std::string::npos;
  };
  const auto is_control = [](char c) { return absl::ascii_iscntrl(c) && c != '\t'; };
  return !name.empty() && std::ranges::all_of(name, is_token) && !Trim(value).empty() &&
         std::ranges::none_of(value, is_control);
}

std::string PercentEncode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~' ||
        kept.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

}  // namespace tidemark
