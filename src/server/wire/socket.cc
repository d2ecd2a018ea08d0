#include "server/wire/socket.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/wait.h"

namespace tidemark::server {
namespace {

Error Closed() { return {"the client has gone", "", Retry::kNever, ErrorKind::kReaderGone}; }

int Capped(size_t size) { return static_cast<int>(std::min(size, kMiB)); }

}  // namespace

Socket::Socket(FileDescriptor fd) : fd_(std::move(fd)), tls_(nullptr, SSL_free) {}

void Socket::StartTls(const TlsContext& context) {
  tls_.reset(SSL_new(context.get()));
  TM_CHECK(tls_ != nullptr && SSL_set_fd(tls_.get(), fd()) == 1);
  SSL_set_accept_state(tls_.get());
}

template <typename Attempt>
Result<size_t> Socket::Transfer(Attempt attempt, short events, Instant deadline,
                                const std::stop_token& stop) {
  while (true) {
    if (has_tls()) ERR_clear_error();
    const auto count = static_cast<int>(attempt());
    if (count > 0) return count;
    if (has_tls()) {
      const int want = SSL_get_error(tls_.get(), count);
      if (want != SSL_ERROR_WANT_READ && want != SSL_ERROR_WANT_WRITE) return Closed();
      events = want == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
      return Closed();
    }
    TM_ASSIGN(const bool ready, WaitForFd(fd(), events, deadline - MonotonicNow(), stop));
    if (!ready) return 0;
  }
}

Result<size_t> Socket::Read(std::span<char> into, Instant deadline, const std::stop_token& stop) {
  const int size = Capped(into.size());
  return Transfer(
      [&] {
        return has_tls() ? SSL_read(tls_.get(), into.data(), size)
                         : recv(fd(), into.data(), size, 0);
      },
      POLLIN, deadline, stop);
}

Result<size_t> Socket::Write(std::string_view data, Instant deadline, const std::stop_token& stop) {
  const int size = Capped(data.size());
  return Transfer(
      [&] {
        return has_tls() ? SSL_write(tls_.get(), data.data(), size)
                         : send(fd(), data.data(), size, MSG_NOSIGNAL);
      },
      POLLOUT, deadline, stop);
}

void Socket::Linger(const std::stop_token& stop) {
  if (has_tls() && SSL_is_init_finished(tls_.get()) != 0) SSL_shutdown(tls_.get());
  tls_.reset();
  shutdown(fd(), SHUT_WR);
  std::array<char, 16 * kKiB> ignored{};
  const Instant deadline = MonotonicNow() + std::chrono::seconds(1);
  while (!stop.stop_requested() && MonotonicNow() < deadline &&
         Read(ignored, deadline, stop).value_or(0) > 0) {
  }
}

}  // namespace tidemark::server
