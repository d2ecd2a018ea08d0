#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <thread>

#include "base/wait.h"
#include "server/listener.h"
#include "server/wire/tls.h"

namespace tidemark::web {

// An HTTP request whose header has arrived and is within the server's limits.
struct Request {
  // GET or POST. A HEAD request appears as GET. A POST has no Content-Type other than JSON.
  std::string method;
  std::string path;                            // Percent-decoded, and without the query string.
  std::map<std::string, std::string> headers;  // By name, in lower case.
  // Reads the body of a POST, and may be called once. Returns an empty string if the body is
  // incomplete or too large. The body is read on demand, so that a refused request takes no memory.
  std::function<std::string()> read_body;
  bool has_tls = false;

  std::string Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

// What a handler answers to a request.
struct Response {
  int status = 200;
  std::string body;
  std::string type = "text/plain; charset=utf-8";
};

// A response whose body is {"error": {"cause": ..., "remedy": ...}}.
Response Refusal(int status, const Error& error);

// Serves HTTP until it is stopped or destroyed. Each connection has its own thread and carries one
// request. A client that begins with a TLS handshake gets HTTPS on the same port.
class HttpServer {
 public:
  // The handler is called on several threads at once.
  using Handler = std::function<Response(const Request&, const std::stop_token&)>;

  // `listener` must already be listening.
  HttpServer(server::Listener listener, Reloaded<server::TlsContext> tls, Handler handler,
             const std::stop_token& stop);

 private:
  void AcceptConnections(const std::stop_token& stop);
  Status Serve(FileDescriptor fd, const std::stop_token& stop) const;

  server::Listener listener_;
  const Reloaded<server::TlsContext> tls_;
  const Handler handler_;
  std::jthread acceptor_;  // Last: it ends only after every connection has.
};

}  // namespace tidemark::web
