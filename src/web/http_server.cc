#include "web/http_server.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <memory>

#include "base/contained.h"
#include "base/json_string.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "base/uri.h"
#include "base/utf8.h"
#include "server/connection_threads.h"
#include "server/wire/socket.h"

namespace tidemark::web {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;

constexpr size_t kConnectionsMax = 128;
constexpr size_t kHeaderBytesMax = 32 * kKiB;  // The request line and all fields together.
constexpr size_t kLineBytesMax = 8 * kKiB;
constexpr size_t kPathBytesMax = 200;
constexpr size_t kBodyBytesMax = 5 * kMiB;
// How long a client has to send its first byte, to send its whole request, and to read a whole
// response.
constexpr Duration kClientTimeout = std::chrono::seconds(10);
constexpr char kTlsHandshake = 0x16;  // The first byte that a TLS client sends.
constexpr unsigned kHttp11 = 11;

// Adapts a Socket to Beast's SyncReadStream and SyncWriteStream. Asio's own sockets would not do,
// since their blocking calls take neither a deadline nor a stop token.
class SocketStream {
 public:
  SocketStream(server::Socket& socket, std::stop_token stop)
      : socket_(socket), stop_(std::move(stop)) {}

  // From now on, reads fail once they have delivered `bytes` in total.
  void LimitReads(size_t bytes) { readable_bytes_ = bytes; }
  void StartWriteDeadline() { write_deadline_ = MonotonicNow() + kClientTimeout; }

  template <typename Buffers>
  size_t read_some(const Buffers& buffers, beast::error_code& error) {
    error = {};
    if (asio::buffer_size(buffers) == 0) return 0;
    if (readable_bytes_ == 0) {
      error = asio::error::message_size;
      return 0;
    }
    const size_t size = std::min({asio::buffer_size(buffers), scratch_.size(), readable_bytes_});
    const size_t count =
        CountOf(socket_.Read({scratch_.data(), size}, read_deadline_, stop_), error);
    readable_bytes_ -= count;
    return asio::buffer_copy(buffers, asio::buffer(scratch_, count));
  }

  // Gathers the buffers, so that each header field does not travel in a packet of its own.
  template <typename Buffers>
  size_t write_some(const Buffers& buffers, beast::error_code& error) {
    error = {};
    const size_t size = asio::buffer_copy(asio::buffer(scratch_), buffers);
    if (size == 0) return 0;
    return CountOf(socket_.Write({scratch_.data(), size}, write_deadline_, stop_), error);
  }

  // The concepts also require overloads that throw.
  template <typename Buffers>
  size_t read_some(const Buffers& buffers) {
    beast::error_code error;
    const size_t count = read_some(buffers, error);
    if (error) throw beast::system_error(error);
    return count;
  }

  template <typename Buffers>
  size_t write_some(const Buffers& buffers) {
    beast::error_code error;
    const size_t count = write_some(buffers, error);
    if (error) throw beast::system_error(error);
    return count;
  }

 private:
  // Translates the result of a Socket's Read or Write into a count and an error code.
  static size_t CountOf(const Result<size_t>& count, beast::error_code& error) {
    if (!count) {
      error =
          count.error().stopped() ? asio::error::operation_aborted : asio::error::connection_reset;
    } else if (*count == 0) {
      error = asio::error::timed_out;
    }
    return count.value_or(0);
  }

  server::Socket& socket_;
  const std::stop_token stop_;
  const Instant read_deadline_ = MonotonicNow() + kClientTimeout;
  Instant write_deadline_;
  size_t readable_bytes_ = 0;
  std::array<char, 16 * kKiB> scratch_{};
};

static_assert(beast::is_sync_stream<SocketStream>::value);

// The percent-decoded path of a request's target. A path with a bad escape stays as it was sent.
std::string PathOfTarget(std::string_view target) {
  const std::string path(target.substr(0, target.find_first_of("?#")));
  return PercentDecode(path, "its path").value_or(path);
}

// Reads one request from a connection, and writes the response.
class HttpExchange {
 public:
  HttpExchange(server::Socket& socket, const std::stop_token& stop)
      : stream_(socket, stop), has_tls_(socket.has_tls()), stop_(stop) {
    parser_.header_limit(kHeaderBytesMax);
    parser_.body_limit(kBodyBytesMax);
  }

  void Run(const HttpServer::Handler& handler) {
    // The parser's limit leaves out the fields that it has already consumed, so it alone would not
    // bound a header that arrives in pieces.
    stream_.LimitReads(kHeaderBytesMax);
    beast::error_code error;
    http::read_header(stream_, buffer_, parser_, error);
    if (!parser_.got_some()) return;
    if (const auto refusal = CheckHeader(error)) return Respond(*refusal);

    if (beast::iequals(parser_.get()[http::field::expect], "100-continue"))
      Send({http::status::continue_, kHttp11});
    const auto response = Contained([&] { return Result<Response>(handler(ToRequest(), stop_)); });
    Respond(response ? *response : Refusal(503, response.error()));
  }

 private:
  using ResponseMessage = http::response<http::string_body>;

  // Returns the refusal of a request that must not reach the handler. `error` is from reading the
  // request's header.
  std::optional<Response> CheckHeader(const beast::error_code& error) const {
    const auto& request = parser_.get();
    const bool is_body_too_large = error == http::error::body_limit;
    const auto is_too_long = [](const auto& field) {
      return field.name_string().size() + field.value().size() > kLineBytesMax;
    };
    if ((error && !is_body_too_large) || request.method() == http::verb::unknown ||
        std::any_of(request.begin(), request.end(), is_too_long)) {
      return Refusal(400, {"the request's header is malformed, incomplete or too large"});
    }
    if (request.target().size() > kLineBytesMax ||
        PathOfTarget(request.target()).size() > kPathBytesMax) {
      return Refusal(414, {"the path is too long"});
    }
    if (request.method() == http::verb::post) {
      // Any web site can make a browser post a form here, but no form has the type of JSON.
      const std::string type =
          absl::AsciiStrToLower(std::string(request[http::field::content_type]));
      if ((!type.empty() && !type.starts_with("application/json")) ||
          !request[http::field::content_encoding].empty()) {
        return Refusal(415, {"the body is not plain JSON", "send Content-Type: application/json"});
      }
    } else if (request.method() != http::verb::get && request.method() != http::verb::head) {
      return Refusal(405, {"there is no such method", "use GET or POST"});
    }
    if (is_body_too_large)
      return Refusal(413, {"the body is larger than " + FormatBytes(kBodyBytesMax), "shorten it"});
    return std::nullopt;
  }

  Request ToRequest() {
    const auto& parsed = parser_.get();
    Request request{.method = parsed.method() == http::verb::post ? "POST" : "GET",
                    .path = PathOfTarget(parsed.target()),
                    .read_body = [this] { return ReadBody(); },
                    .has_tls = has_tls_};
    for (const auto& field : parsed)
      request.headers[absl::AsciiStrToLower(std::string(field.name_string()))] = field.value();
    return request;
  }

  std::string ReadBody() {
    stream_.LimitReads(kBodyBytesMax);  // The parser's limit leaves out the framing of chunks.
    beast::error_code error;
    if (!parser_.is_done()) http::read(stream_, buffer_, parser_, error);
    return error ? "" : std::move(parser_.get().body());
  }

  void Respond(const Response& response) {
    ResponseMessage message(static_cast<http::status>(response.status), kHttp11);
    message.set(http::field::cache_control, "no-store");
    message.set(http::field::date, Timestamp::Now().FormatUtc("%a, %d %b %Y %T GMT"));
    message.set("X-Content-Type-Options", "nosniff");
    message.set("Content-Security-Policy",
                "default-src 'self'; base-uri 'none'; frame-ancestors 'none'");
    if (response.status == 401)
      message.set(http::field::www_authenticate, R"(Basic realm="Tidemark")");
    message.set(http::field::content_type, response.type);
    message.content_length(response.body.size());
    message.keep_alive(false);
    if (parser_.get().method() != http::verb::head) message.body() = response.body;
    Send(message);
  }

  // Ignores a failure, since the connection is about to close and there is nobody to tell.
  void Send(const ResponseMessage& message) {
    stream_.StartWriteDeadline();
    beast::error_code ignored;
    http::write(stream_, message, ignored);
  }

  SocketStream stream_;
  const bool has_tls_;
  const std::stop_token stop_;
  beast::flat_buffer buffer_{kHeaderBytesMax};
  http::request_parser<http::string_body> parser_;
};

}  // namespace

Response Refusal(int status, const Error& error) {
  return {status,
          fmt::format(R"({{"error": {{"cause": {}, "remedy": {}}}}})"
                      "\n",
                      JsonString(AsUtf8(error.cause)), JsonString(AsUtf8(error.remedy))),
          "application/json"};
}

HttpServer::HttpServer(server::Listener listener, Reloaded<server::TlsContext> tls, Handler handler,
                       const std::stop_token& stop)
    : listener_(std::move(listener)), tls_(std::move(tls)), handler_(std::move(handler)) {
  const Status started = Contained([&] {
    acceptor_ = std::jthread([this, stop](const std::stop_token& destroyed) {
      const ChildStop either(stop, destroyed);
      AcceptConnections(either.token());
    });
    return Status();
  });
  if (!started) LogWarning(started.error().In("HTTP"));
}

void HttpServer::AcceptConnections(const std::stop_token& stop) {
  server::ConnectionThreads threads;
  while (threads.WaitForFewerThan(kConnectionsMax, stop)) {
    auto accepted = listener_.Accept(stop);
    if (!accepted) return;
    (void)Contained([&] {
      const auto fd = std::make_shared<FileDescriptor>(*std::move(accepted));
      const auto serve = [this, fd, stop] {
        (void)Contained([&] { return Serve(std::move(*fd), stop); });
      };
      // A process that is out of threads still answers its probes, one connection at a time.
      if (!threads.Start(serve)) serve();
      return Status();
    });
  }
}

Status HttpServer::Serve(FileDescriptor fd, const std::stop_token& stop) const {
  server::Socket socket(std::move(fd));
  TM_ASSIGN(const bool is_readable, WaitForFd(socket.fd(), POLLIN, kClientTimeout, stop));
  char first = 0;
  if (!is_readable || recv(socket.fd(), &first, 1, MSG_PEEK) != 1) return {};
  if (first == kTlsHandshake) {
    if (!tls_) return {};
    socket.StartTls(*tls_.Get());
  }
  HttpExchange(socket, stop).Run(handler_);
  socket.Linger(stop);
  return {};
}

}  // namespace tidemark::web
