#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/wire.h"
#include "server/wire/socket.h"
#include "store/memory_account.h"

namespace tidemark::server {

inline constexpr size_t kMessageBytesMax = 512 * kMiB;

// One message from a client.
struct Packet {
  char type = '\0';
  std::string_view body;  // Valid until the next read.
};

// Reads and writes the messages of PostgreSQL's protocol on one socket. A call that is stopped
// loses no data, and the next call continues where the stopped one left off. Any other error breaks
// the channel for good. Used by one thread.
class Channel {
 public:
  Channel(FileDescriptor fd, Duration stall_timeout, Monitor& budget)
      : socket_(std::move(fd)),
        stall_timeout_(stall_timeout),
        input_memory_(budget),
        output_memory_(budget) {}

  Socket& socket() { return socket_; }
  const std::optional<Error>& failure() const { return failure_; }
  // Records `error` as the channel's failure, unless it is a stop or the channel has already
  // failed. Returns `error`.
  Error Break(Error error);
  // Breaks the channel with a protocol violation: "the client sent <what>".
  Error Malformed(std::string_view what);
  bool has_unread_input() const { return input_.size() > taken_; }

  // Reads a packet before login, when packets must be small and must all arrive by `deadline`. The
  // first packet of a connection has no type byte.
  Result<Packet> ReadBeforeLogin(bool has_type, Instant deadline, const std::stop_token& stop);
  // Reads a message after login. With `may_idle`, the client may take any time to begin the
  // message.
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
  // Like Send, for a row of any size. Fails and queues nothing if the row is too large for the
  // protocol or for the memory budget. The budget does not apply to a row that `is_owed` to the
  // client, because its statement has already taken effect.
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

  // Tells the client why the connection ends, unless the client has gone.
  void Close(const Error& error, const std::stop_token& stop);

 private:
  Status KeepRow(size_t start, bool is_owed);
  Status Await(size_t bytes, Instant deadline, Duration pause_max, const std::stop_token& stop);
  Result<Packet> Take(bool has_type, size_t bytes_max, Instant deadline,
                      const std::stop_token& stop);

  Socket socket_;
  Duration stall_timeout_;
  store::MemoryAccount input_memory_;
  store::MemoryAccount output_memory_;
  Bytes input_;
  size_t taken_ = 0;
  std::string output_;
  // Where the message that is being queued starts. Stays set if an exception cuts the message
  // short.
  std::optional<size_t> unfinished_;
  std::optional<Error> failure_;
};

inline void AppendString(std::string_view text, std::string& out) { out.append(text) += '\0'; }

}  // namespace tidemark::server
