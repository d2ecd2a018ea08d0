#include "cli/signals.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "base/file.h"
#include "base/wait.h"
#include "cli/commands.h"

namespace tidemark::cli {

constexpr Duration kStopDeadline = std::chrono::milliseconds(4700);

SignalWatch::SignalWatch() {
  // With these signals ignored, a closed pipe or a file that is too large fails the write instead,
  // with an error that can be explained.
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // Leave SIGHUP alone if it is ignored, as under nohup: once blocked, it would reach the signalfd
  // all the same.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  thread_ = std::jthread([this, signals](const std::stop_token& done) {
    const FileDescriptor pending(signalfd(-1, &signals, SFD_CLOEXEC));
    (void)WaitForFd(pending.get(), POLLIN, kForever, done);
    stop_.request_stop();
    // A stop token cannot end a name look-up, or a call to a disk that hangs, so exit at the
    // deadline. A sudden exit loses nothing.
    if (!Sleep(kStopDeadline, done)) return;
    constexpr std::string_view kNote =
        "error: a call did not return in time, so Tidemark exits without it; nothing is lost\n";
    if (WaitForFd(STDERR_FILENO, POLLOUT, {}, {}).value_or(false))
      (void)!write(STDERR_FILENO, kNote.data(), kNote.size());
    _exit(kExitFailed);
  });
}

}  // namespace tidemark::cli
