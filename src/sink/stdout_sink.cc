#include "sink/stdout_sink.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>
#include <mutex>
#include <utility>

#include "base/file.h"
#include "base/json_string.h"
#include "base/wait.h"

namespace tidemark {
namespace {

// Each shard of a feed has a sink of its own, and their lines must not mix.
std::mutex& StdoutMutex() {
  static std::mutex mutex;
  return mutex;
}

class StdoutSink final : public Sink {
 public:
  StdoutSink(const EncoderOptions& options, mode_t mode)
      : prints_value_alone_(options.format == Format::kCsv ||
                            (options.key_in_value && !options.is_debezium())),
        mode_(mode) {
    // A write must not block, or it could not be stopped. Opening stdout anew leaves its flags as
    // they are for the programs that share it.
    if (S_ISFIFO(mode) || isatty(STDOUT_FILENO) != 0) {
      reopened_ =
          FileDescriptor(open("/proc/self/fd/1", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    }
  }

  std::string Destination() const override { return "stdout"; }
  // Ends a line that a crash has cut short, so that the first message is not joined to it.
  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    is_durable_ = run.is_durable;
    if (!S_ISREG(mode_)) return {};
    const std::lock_guard lock(StdoutMutex());
    const FileDescriptor file(open("/proc/self/fd/1", O_RDONLY | O_CLOEXEC));
    char last = '\n';
    const bool has_last =
        file.is_open() && lseek(file.get(), -1, SEEK_END) >= 0 && read(file.get(), &last, 1) == 1;
    return has_last && last != '\n' ? Write("\n", stop) : Status();
  }

  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    Bytes lines;
    lines.Room(batch.bytes.size());
    for (const Message& message : batch.messages) {
      if (prints_value_alone_ || message.is_notice) {
        lines.Append(batch.Value(message));
      } else {
        lines.Append(R"({"key": )");
        lines.Append(message.key_size == 0 ? "null" : batch.Key(message));
        lines.Append(R"(, "topic": )");
        AppendJsonString(message.table->topic, lines);
        lines.Append(R"(, "value": )");
        lines.Append(message.value_size == 0 ? "null" : batch.Value(message));
        lines.Append('}');
      }
      lines.Append('\n');
    }
    const std::lock_guard lock(StdoutMutex());
    return Write(lines.view(), stop);
  }

  Status Flush(const std::stop_token& stop) override {
    if (is_durable_ && (S_ISFIFO(mode_) || S_ISSOCK(mode_))) return AwaitRead(stop);
    if (S_ISREG(mode_) && std::exchange(unsynced_, false) && fdatasync(STDOUT_FILENO) != 0) {
      return Failed(errno);
    }
    return {};
  }

  Status EmitResolved(Timestamp /*resolved*/, const ResolvedMessage& message_for,
                      const std::stop_token& stop) override {
    TM_ASSIGN(const std::string message, message_for(""));
    const std::lock_guard lock(StdoutMutex());
    return Write(message + '\n', stop);
  }

 private:
  // A failed write is never retried, since the last line may be cut short.
  static Error Failed(int errno_value) {
    if (errno_value == EPIPE || errno_value == ECONNRESET) {
      return {"the program that reads stdout has closed it", "start it and the feed again",
              Retry::kNever, ErrorKind::kReaderGone};
    }
    Error error = SystemError("cannot write to stdout", errno_value);
    error.retry = Retry::kAfterRemedy;
    return error;
  }

  // Waits until the reader has taken everything, since what is still in a pipe is lost with its
  // reader. Nothing signals an empty pipe, so this polls.
  Status AwaitRead(const std::stop_token& stop) const {
    using namespace std::chrono_literals;
    const std::lock_guard lock(StdoutMutex());
    for (Duration pause = 50us;; pause = std::min<Duration>(2 * pause, 20ms)) {
      int unread = 0;
      if (ioctl(STDOUT_FILENO, S_ISFIFO(mode_) ? FIONREAD : TIOCOUTQ, &unread) != 0)
        return Failed(errno);
      // When its reader closes, a socket discards the unread bytes and reports an error instead.
      int problem = 0;
      socklen_t size = sizeof problem;
      if (S_ISSOCK(mode_)) getsockopt(STDOUT_FILENO, SOL_SOCKET, SO_ERROR, &problem, &size);
      if (problem != 0) return Failed(problem);
      if (unread == 0) return {};
      TM_ASSIGN(const bool is_closed, WaitForFd(STDOUT_FILENO, 0, pause, stop));
      if (is_closed && ioctl(STDOUT_FILENO, FIONREAD, &unread) == 0 && unread > 0)
        return Failed(EPIPE);
    }
  }

  Status Write(std::string_view data, const std::stop_token& stop) {
    const int fd = reopened_.is_open() ? reopened_.get() : STDOUT_FILENO;
    unsynced_ = true;
    // Another user's pipe cannot be opened anew, but a pipe that polls as ready takes PIPE_BUF
    // bytes without blocking.
    const bool may_block = S_ISFIFO(mode_) && !reopened_.is_open();
    while (!data.empty()) {
      if (may_block) TM_TRY(WaitForFd(fd, POLLOUT, kForever, stop));
      const size_t size = may_block ? std::min<size_t>(data.size(), PIPE_BUF) : data.size();
      const ssize_t written = S_ISSOCK(mode_) ? send(fd, data.data(), size, MSG_DONTWAIT)
                                              : write(fd, data.data(), size);
      if (written >= 0) {
        data.remove_prefix(written);
      } else if (errno == EAGAIN) {
        TM_TRY(WaitForFd(fd, POLLOUT, kForever, stop));
      } else if (errno != EINTR) {
        return Failed(errno);
      }
    }
    return {};
  }

  const bool prints_value_alone_;
  const mode_t mode_;
  FileDescriptor reopened_;
  bool is_durable_ = false;
  bool unsynced_ = false;
};

}  // namespace

Result<std::unique_ptr<Sink>> OpenStdoutSink(const Uri& /*uri*/, const SinkContext& context,
                                             const std::stop_token& /*stop*/) {
  struct stat info{};
  if (fstat(STDOUT_FILENO, &info) != 0) return SystemError("cannot use stdout", errno);
  return std::make_unique<StdoutSink>(context.encoding, info.st_mode);
}

}  // namespace tidemark
