#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "base/file.h"

namespace tidemark::server {

// A TCP socket that takes connections.
class Listener {
 public:
  // `address` is HOST:PORT or [HOST]:PORT. Port 0 is any that is free. It takes no connection yet.
  // Errors name `flag`.
  static Result<Listener> Bind(std::string_view address, std::string_view flag = "--listen");

  const std::string& host() const { return host_; }
  const std::string& port() const { return port_; }
  // HOST:PORT, as in a URL.
  std::string address() const {
    return (host_.find(':') == std::string::npos ? host_ : "[" + host_ + "]") + ":" + port_;
  }
  bool is_loopback() const { return host_.starts_with("127.") || host_ == "::1"; }

  Status Listen();
  // The connection does not block.
  Result<FileDescriptor> Accept(const std::stop_token& stop);

 private:
  FileDescriptor fd_;
  std::string flag_;
  std::string host_;  // In numbers, as is the port.
  std::string port_;
};

}  // namespace tidemark::server
