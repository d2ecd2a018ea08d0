#include "base/wait.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>

#include "base/file.h"

namespace tidemark {

Result<bool> WaitForFd(int fd, short events, Duration timeout, const std::stop_token& stop) {
  thread_local FileDescriptor waker;
  if (!waker.is_open()) waker = FileDescriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!waker.is_open()) return SystemError("cannot create an eventfd", errno);
  const std::stop_callback wake(stop, [target = waker.get()] { eventfd_write(target, 1); });

  const Instant deadline = MonotonicNow() + timeout;
  while (!stop.stop_requested()) {
    const int64_t nanos = std::max(deadline - MonotonicNow(), Duration::zero()).count();
    const timespec left{nanos / 1'000'000'000, nanos % 1'000'000'000};
    std::array<pollfd, 2> watched{{{fd, events, 0}, {waker.get(), POLLIN, 0}}};
    const int ready = ppoll(watched.data(), watched.size(), &left, nullptr);
    if (ready < 0 && errno != EINTR) return SystemError("cannot poll", errno);
    if (ready == 0) return false;
    if (watched[0].revents != 0) return true;
    eventfd_t ignored = 0;  // The wake may be left over from another token.
    eventfd_read(waker.get(), &ignored);
  }
  return Stopped();
}

Status Sleep(Duration duration, const std::stop_token& stop) {
  TM_TRY(WaitForFd(-1, 0, duration, stop));
  return {};
}

}  // namespace tidemark
