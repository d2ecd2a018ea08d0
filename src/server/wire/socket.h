#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string_view>

#include "base/file.h"
#include "base/units.h"
#include "server/wire/tls.h"

struct ssl_st;

namespace tidemark::server {

// A client's connection, which does not block, in the clear or under TLS. A wait that times out
// gives zero. For one thread.
class Socket {
 public:
  explicit Socket(FileDescriptor fd);

  int fd() const { return fd_.get(); }
  bool has_tls() const { return tls_ != nullptr; }

  // The handshake happens in the next Read.
  void StartTls(const TlsContext& context);
  Result<size_t> Read(std::span<char> into, Instant deadline, const std::stop_token& stop);
  // After a stop, the next call must start with the same bytes.
  Result<size_t> Write(std::string_view data, Instant deadline, const std::stop_token& stop);
  // Waits a moment for the client to close, since closing on unread input would reset the
  // connection and could destroy the last message.
  void Linger(const std::stop_token& stop);

 private:
  template <typename Attempt>
  Result<size_t> Transfer(Attempt attempt, short events, Instant deadline,
                          const std::stop_token& stop);

  FileDescriptor fd_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace tidemark::server
