#include "cli/signals.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <csignal>

#include "base/file.h"
#include "base/wait.h"

namespace tidemark::cli {

SignalWatch::SignalWatch() {
  // Both then come as errors of the write, which can be explained.
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // A blocked signal would be delivered even under nohup.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  thread_ = std::jthread([this, signals](const std::stop_token& done) {
    const FileDescriptor pending(signalfd(-1, &signals, SFD_CLOEXEC));
    (void)WaitForFd(pending.get(), POLLIN, kForever, done);
    stop_.request_stop();
  });
}

}  // namespace tidemark::cli
