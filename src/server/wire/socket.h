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

// Reads and writes a client's non-blocking socket, in the clear or under TLS. Read and Write return
// the number of bytes transferred, which is zero if the deadline has passed. Used by one thread.
class Socket {
 public:
  explicit Socket(FileDescriptor fd);

  int fd() const { return fd_.get(); }
  bool has_tls() const { return tls_ != nullptr; }

  // The handshake happens in the next Read.
  void StartTls(const TlsContext& context);
  Result<size_t> Read(std::span<char> into, Instant deadline, const std::stop_token& stop);
  // After a Write that was stopped, the next Write must start with the same bytes.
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
