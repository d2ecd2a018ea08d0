#include "web/http_server.h"

#include <httplib.h>
#include <poll.h>

#include <array>

#include "base/contained.h"
#include "base/json_string.h"
#include "base/log.h"
#include "base/text.h"
#include "base/utf8.h"
#include "server/wire/socket.h"

namespace tidemark::web {
namespace {

constexpr size_t kConnectionsMax = 128;
constexpr size_t kHeadBytesMax = 32 * kKiB;
constexpr size_t kPathBytesMax = 200;
constexpr size_t kBodyBytesMax = 5 * kMiB;
constexpr Duration kPatience = std::chrono::seconds(10);  // For a whole request, or answer.
constexpr char kTlsHandshake = 0x16;

// The library's own sockets have no bound on a request's size or time, and no stop.
class BoundedStream final : public httplib::Stream {
 public:
  BoundedStream(server::Socket& socket, std::stop_token stop)
      : socket_(socket), stop_(std::move(stop)) {}

  void AllowBody() { allowed_ = kBodyBytesMax; }

  ssize_t read(char* into, size_t size) override {
    if (unread_.empty()) {
      unread_ = {buffer_.data(), socket_.Read(buffer_, read_deadline_, stop_).value_or(0)};
    }
    const size_t count = unread_.copy(into, std::min(size, allowed_));
    unread_.remove_prefix(count);
    allowed_ -= count;
    return count == 0 ? -1 : static_cast<ssize_t>(count);
  }

  ssize_t write(const char* data, size_t size) override {
    if (!write_deadline_) write_deadline_ = MonotonicNow() + kPatience;
    for (std::string_view rest(data, size); !rest.empty();) {
      const size_t count = socket_.Write(rest, *write_deadline_, stop_).value_or(0);
      if (count == 0) return -1;
      rest.remove_prefix(count);
    }
    return static_cast<ssize_t>(size);
  }

  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return 0; }  // It refuses one that select could not take.

 private:
  server::Socket& socket_;
  const std::stop_token stop_;
  const Instant read_deadline_ = MonotonicNow() + kPatience;
  std::optional<Instant> write_deadline_;
  size_t allowed_ = kHeadBytesMax;
  std::array<char, 4 * kKiB> buffer_{};
  std::string_view unread_;
};

// Before the library reads a body, or runs a regular expression over a path.
std::optional<Response> Screen(const httplib::Request& request) {
  if (request.path.size() > kPathBytesMax) return Refusal(414, {"the path is too long"});
  if (request.method == "GET" || request.method == "HEAD") return std::nullopt;
  if (request.method != "POST") return Refusal(405, {"there is no such method", "use GET or POST"});
  const std::string type = Lowercase(request.get_header_value("Content-Type"));
  // So no form, which any site could send, gets through.
  if ((request.has_header("Content-Type") && !type.starts_with("application/json")) ||
      request.has_header("Content-Encoding")) {
    return Refusal(415, {"the body is not plain JSON", "send Content-Type: application/json"});
  }
  if (ParseNumber<size_t>(request.get_header_value("Content-Length")).value_or(0) > kBodyBytesMax)
    return Refusal(413, {"the body is larger than " + FormatBytes(kBodyBytesMax), "shorten it"});
  return std::nullopt;
}

void Fill(httplib::Response& out, const Response& response) {
  out.status = response.status;
  out.set_content(response.body, response.type);
  if (response.status == 401) out.set_header("WWW-Authenticate", R"(Basic realm="Tidemark")");
}

}  // namespace

Response Refusal(int status, const Error& error) {
  return {status,
          fmt::format(R"({{"error": {{"cause": {}, "remedy": {}}}}})"
                      "\n",
                      JsonString(AsUtf8(error.cause)), JsonString(AsUtf8(error.remedy))),
          "application/json"};
}

class HttpServer::Protocol final : httplib::Server {
 public:
  Protocol(HttpServer::Handler handler, std::stop_token stop) : stop_(std::move(stop)) {
    set_default_headers({{"Cache-Control", "no-store"},
                         {"X-Content-Type-Options", "nosniff"},
                         {"Content-Security-Policy",
                          "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"}});
    set_pre_routing_handler([](const httplib::Request& request, httplib::Response& out) {
      const auto refusal = Screen(request);
      if (refusal) Fill(out, *refusal);
      return refusal ? HandlerResponse::Handled : HandlerResponse::Unhandled;
    });
    const auto answer = [this, handler = std::move(handler)](
                            const httplib::Request& given, httplib::Response& out,
                            std::function<std::string()> read_body) {
      Request request{given.method == "POST" ? "POST" : "GET",
                      given.path,
                      {},
                      std::move(read_body),
                      given.local_port == kUnderTls};
      for (const auto& [name, value] : given.headers) request.headers[Lowercase(name)] = value;
      const auto response = Contained([&] { return Result<Response>(handler(request, stop_)); });
      Fill(out, response ? *response : Refusal(503, response.error()));
    };
    Get(".*", [answer](const httplib::Request& given, httplib::Response& out) {
      answer(given, out, {});
    });
    Post(".*", [answer](const httplib::Request& given, httplib::Response& out,
                        const httplib::ContentReader& reader) {
      answer(given, out, [&reader] {
        std::string body;
        const bool is_whole =
            reader([&](const char* data, size_t size) { return !body.append(data, size).empty(); });
        return is_whole ? body : "";
      });
    });
  }

  void Answer(server::Socket& socket) {
    BoundedStream stream(socket, stop_);
    bool is_closed = false;
    process_request(stream, true, is_closed, [&](httplib::Request& request) {
      stream.AllowBody();
      request.local_port = socket.has_tls() ? kUnderTls : 0;
      request.ranges.clear();
      request.headers.erase("Accept-Encoding");  // Its Brotli would take seconds.
      if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding"))
        request.set_header("Content-Length", "0");
    });
    socket.Linger(stop_);
  }

 private:
  static constexpr int kUnderTls = 443;  // As a request's port, since it has no room of ours.

  const std::stop_token stop_;
};

HttpServer::HttpServer(server::Listener listener, std::optional<server::TlsContext> tls,
                       Handler handler, const std::stop_token& stop)
    : listener_(std::move(listener)),
      tls_(std::move(tls)),
      stop_(stop),
      protocol_(std::make_unique<Protocol>(std::move(handler), stop_.token())) {
  const std::lock_guard lock(mutex_);
  AddWorker();
}

HttpServer::~HttpServer() {
  std::unique_lock lock(mutex_);
  stop_.Stop();
  const std::vector<std::jthread> workers = std::move(workers_);
  lock.unlock();
}

void HttpServer::AddWorker() {
  if (stop_.token().stop_requested() || workers_.size() == kConnectionsMax) return;
  const Status started = Contained([this] {
    workers_.emplace_back([this] { Work(); });
    ++idle_workers_;
    return Status();
  });
  if (!started) LogWarning(started.error().In("HTTP"));
}

void HttpServer::Work() {
  const std::stop_token stop = stop_.token();
  while (!stop.stop_requested()) {
    std::unique_lock turn(accept_mutex_);
    auto accepted = listener_.Accept(stop);
    if (!accepted) {
      if (!accepted.error().stopped()) LogWarning(accepted.error());
      (void)Sleep(std::chrono::seconds(1), stop);
      continue;
    }
    turn.unlock();
    std::unique_lock lock(mutex_);
    if (--idle_workers_ == 0) AddWorker();
    lock.unlock();
    (void)Contained([&]() -> Status {
      server::Socket socket(*std::move(accepted));
      TM_ASSIGN(const bool has_spoken, WaitForFd(socket.fd(), POLLIN, kPatience, stop));
      char first = 0;
      if (!has_spoken || recv(socket.fd(), &first, 1, MSG_PEEK) != 1) return {};
      if (first == kTlsHandshake && !tls_) return {};
      if (first == kTlsHandshake) socket.StartTls(*tls_);
      protocol_->Answer(socket);
      return {};
    });
    lock.lock();
    ++idle_workers_;
  }
}

}  // namespace tidemark::web
