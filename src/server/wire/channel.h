#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/wire.h"
#include "server/wire/socket.h"
#include "store/allowance.h"

namespace tidemark::server {

inline constexpr size_t kMessageBytesMax = 512 * kMiB;

struct Packet {
  char type = '\0';
  std::string_view body;  // Valid until the next read.
};

// The messages of PostgreSQL's protocol on one socket. A stop loses nothing: the next call goes on
// where that one was. Any other error breaks the channel for good. For one thread.
class Channel {
 public:
  Channel(FileDescriptor fd, Duration stall_timeout, Monitor& budget)
      : socket_(std::move(fd)),
        stall_timeout_(stall_timeout),
        input_memory_(budget),
        output_memory_(budget) {}

  Socket& socket() { return socket_; }
  const std::optional<Error>& failure() const { return failure_; }
  Error Break(Error error);
  Error Malformed(std::string_view what);
  bool has_unread_input() const { return input_.size() > taken_; }

  // Before login, packets are small and all must come by `deadline`. The first has no type.
  Result<Packet> ReadEarly(bool has_type, Instant deadline, const std::stop_token& stop);
  // A client that `may_idle` can take any time to begin it.
  Result<Packet> Read(bool may_idle, const std::stop_token& stop);
  Result<char> PeekType(const std::stop_token& stop);

  // Queues a message, whose body `fill` appends to the string that it is given.
  template <typename Fill>
  void Send(char type, Fill fill) {
    unfinished_ = output_.size();
    output_ += type;
    const size_t length = OpenLength(output_);
    fill(output_);
    unfinished_.reset();
    CloseLength(length, output_, sizeof(uint32_t));
  }
  void Send(char type) {
    Send(type, [](std::string&) {});
  }
  // As Send, for a row of any size. It queues nothing if the row is too large for the protocol or,
  // unless it `is_owed`, for the budget.
  template <typename Fill>
  Status SendRow(char type, bool is_owed, Fill fill) {
    const size_t start = output_.size();
    Send(type, fill);
    return KeepRow(start, is_owed);
  }
  void SendRaw(std::string_view bytes) { output_ += bytes; }
  // `severity` is NOTICE, ERROR or FATAL.
  void SendReport(std::string_view severity, const Error& error);
  Status Flush(const std::stop_token& stop);
  Status FlushIfFull(const std::stop_token& stop);

  // Tells the client why the connection ends, if it listens.
  void Close(const Error& error, const std::stop_token& stop);

 private:
  Status KeepRow(size_t start, bool is_owed);
  Status Await(size_t bytes, Instant deadline, Duration patience, const std::stop_token& stop);
  Result<Packet> Take(bool has_type, size_t bytes_max, Instant deadline,
                      const std::stop_token& stop);

  Socket socket_;
  Duration stall_timeout_;
  store::Allowance input_memory_;
  store::Allowance output_memory_;
  Bytes input_;
  size_t taken_ = 0;
  std::string output_;
  std::optional<size_t> unfinished_;  // Where a message starts that an exception has cut short.
  std::optional<Error> failure_;
};

inline void AppendString(std::string_view text, std::string& out) { out.append(text) += '\0'; }

}  // namespace tidemark::server
