#include "server/listener.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <memory>

#include "base/log.h"
#include "base/text.h"
#include "base/wait.h"

namespace tidemark::server {
namespace {

void SetOption(int fd, int level, int name, int value = 1) {
  setsockopt(fd, level, name, &value, sizeof value);
}

Error CannotListen(std::string_view address, std::string_view flag, int errno_value) {
  Error error = SystemError(fmt::format("cannot listen on {}", address), errno_value);
  error.remedy = errno_value == EADDRINUSE
                     ? fmt::format("stop what listens there, or give {} another port", flag)
                     : fmt::format("give {} an address of this machine", flag);
  return error;
}

}  // namespace

Result<Listener> Listener::Bind(std::string_view address, std::string_view flag) {
  const size_t colon = address.rfind(':');
  std::string_view host = address.substr(0, colon);
  if (host.ends_with(']') && ConsumePrefix(host, "[")) host.remove_suffix(1);
  const std::string port(colon == std::string_view::npos ? "" : address.substr(colon + 1));
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (!ParseNumber<uint16_t>(port) ||
      getaddrinfo(std::string(host).c_str(), port.c_str(), &hints, &found) != 0) {
    return Error{fmt::format("{} cannot be {}", flag, Abbreviate(address, 100)),
                 "write HOST:PORT, such as 127.0.0.1:26257, 0.0.0.0:26257 or [::1]:26257"};
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);

  Listener listener;
  listener.flag_ = flag;
  listener.fd_ =
      FileDescriptor(socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int fd = listener.fd_.get();
  if (fd >= 0) SetOption(fd, SOL_SOCKET, SO_REUSEADDR);
  if (fd < 0 || bind(fd, found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(fd, found->ai_addr, &found->ai_addrlen) != 0) {
    return CannotListen(address, flag, errno);
  }
  std::array<char, NI_MAXHOST> host_text{};
  std::array<char, NI_MAXSERV> port_text{};
  getnameinfo(found->ai_addr, found->ai_addrlen, host_text.data(), host_text.size(),
              port_text.data(), port_text.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  listener.host_ = host_text.data();
  listener.port_ = port_text.data();
  return listener;
}

Status Listener::Listen() {
  return listen(fd_.get(), SOMAXCONN) == 0 ? Status() : CannotListen(address(), flag_, errno);
}

Result<FileDescriptor> Listener::Accept(const std::stop_token& stop) {
  while (true) {
    Result<FileDescriptor> client = TryAccept(stop);
    if (client || client.error().stopped()) return client;
    LogWarning(client.error());
    (void)Sleep(std::chrono::seconds(1), stop);
    if (stop.stop_requested()) return Stopped();
  }
}

Result<FileDescriptor> Listener::TryAccept(const std::stop_token& stop) {
  while (true) {
    TM_TRY(WaitForFd(fd_.get(), POLLIN, kForever, stop));
    FileDescriptor client(accept4(fd_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (client.is_open()) {
      SetOption(client.get(), IPPROTO_TCP, TCP_NODELAY);
      // Keepalives close the connection within two minutes if the client's machine has gone.
      SetOption(client.get(), SOL_SOCKET, SO_KEEPALIVE);
      SetOption(client.get(), IPPROTO_TCP, TCP_KEEPIDLE, 30);
      SetOption(client.get(), IPPROTO_TCP, TCP_KEEPINTVL, 10);
      return client;
    }
    if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
      return SystemError("cannot accept a connection", errno);
    }
  }
}

}  // namespace tidemark::server
