#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/wait.h"
#include "server/listener.h"
#include "server/wire/tls.h"

namespace tidemark::web {

struct Request {
  std::string method;  // GET, also for HEAD; or POST, whose body is declared as JSON.
  std::string path;
  std::map<std::string, std::string> headers;  // Their names are in lower case.
  // For a POST, once. So a request that is refused without it takes no memory.
  std::function<std::string()> read_body;
  bool has_tls = false;

  std::string Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

struct Response {
  int status = 200;
  std::string body;
  std::string type = "text/plain; charset=utf-8";
};

// {"error": {"cause": ..., "remedy": ...}}
Response Refusal(int status, const Error& error);

// Answers one request on each connection, under TLS if the client begins with that.
class HttpServer {
 public:
  // It is called on several threads at once.
  using Handler = std::function<Response(const Request&, const std::stop_token&)>;

  // `listener` listens already.
  HttpServer(server::Listener listener, std::optional<server::TlsContext> tls, Handler handler,
             const std::stop_token& stop);
  ~HttpServer();

 private:
  class Protocol;

  void AddWorker();
  void Work();

  server::Listener listener_;
  const std::optional<server::TlsContext> tls_;
  ChildStop stop_;
  const std::unique_ptr<Protocol> protocol_;
  std::mutex accept_mutex_;
  std::mutex mutex_;
  size_t idle_workers_ = 0;
  std::vector<std::jthread> workers_;
};

}  // namespace tidemark::web
