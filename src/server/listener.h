#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "base/file.h"

namespace tidemark::server {

// Accepts TCP connections on one address.
class Listener {
 public:
  // Binds to `address`, which is HOST:PORT or [HOST]:PORT. Port 0 picks any free port. Connections
  // are refused until Listen is called. Errors name `flag` as the source of the address.
  static Result<Listener> Bind(std::string_view address, std::string_view flag = "--listen");

  const std::string& host() const { return host_; }
  const std::string& port() const { return port_; }
  // HOST:PORT, as in a URL.
  std::string address() const {
    return (host_.find(':') == std::string::npos ? host_ : "[" + host_ + "]") + ":" + port_;
  }
  bool is_loopback() const { return host_.starts_with("127.") || host_ == "::1"; }

  Status Listen();
  // Waits for the next connection, and returns its non-blocking socket. Fails only on a stop: any
  // other failure is logged, and tried again after a second.
  Result<FileDescriptor> Accept(const std::stop_token& stop);

 private:
  Result<FileDescriptor> TryAccept(const std::stop_token& stop);

  FileDescriptor fd_;
  std::string flag_;
  std::string host_;  // The host and the port are numeric, not names.
  std::string port_;
};

}  // namespace tidemark::server
