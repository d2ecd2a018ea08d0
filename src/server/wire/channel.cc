#include "server/wire/channel.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "base/wait.h"
#include "server/client.h"
#include "sql/sqlstate.h"

namespace tidemark::server {
namespace {

using namespace std::chrono_literals;

constexpr size_t kLoginPacketBytesMax = 10 * kKiB;
constexpr size_t kRowBytesMax = 1024 * kMiB;  // PostgreSQL's limit. Clients accept no more.
constexpr size_t kBufferBytes = 64 * kKiB;
constexpr Duration kMessagePauseMax = 1min;

Error Stalled(std::string_view doing) {
  return SqlError(sqlstate::kIdleInTransaction,
                  fmt::format("closing the connection, since the client has stalled {}", doing),
                  "connect again; the server's --stall-timeout sets how long it waits");
}

// An error's text may quote raw bytes that the client sent, so unprintable bytes are escaped.
std::string Shown(const std::string& text) { return Printable(text, true); }

}  // namespace

Error Channel::Break(Error error) {
  if (!error.stopped() && !failure_) failure_ = error;
  return error;
}

Error Channel::Malformed(std::string_view what) {
  return Break(SqlError(sqlstate::kProtocolViolation, fmt::format("the client sent {}", what),
                        "connect with a PostgreSQL client"));
}

// Waits until `bytes` of unread input are buffered. The buffer grows with the bytes that arrive,
// and not with the length that a message's header claims.
Status Channel::Await(size_t bytes, Instant deadline, Duration pause_max,
                      const std::stop_token& stop) {
  if (failure_) return *failure_;
  if (stop.stop_requested()) return Stopped();
  if (input_.size() - taken_ >= bytes) return {};
  if (taken_ > 0) {
    const std::string rest(input_.view().substr(std::exchange(taken_, 0)));
    if (input_.capacity() > 4 * kBufferBytes) input_ = {};
    input_.Clear();
    input_.Append(rest);
  }
  while (input_.size() < bytes) {
    if (const Status charged = input_memory_.Set(input_.size()); !charged)
      return Break(charged.error());
    const auto count = socket_.Read({input_.Room(kBufferBytes), kBufferBytes},
                                    std::min(deadline, MonotonicNow() + pause_max), stop);
    if (!count) return Break(count.error());
    if (*count == 0) {
      return Break(Stalled(deadline != Instant::max() ? "before logging in"
                           : input_.empty()           ? "in a transaction"
                                                      : "in the middle of a message"));
    }
    input_.Advance(*count);
  }
  return {};
}

Result<Packet> Channel::Take(bool has_type, size_t bytes_max, Instant deadline,
                             const std::stop_token& stop) {
  const Duration pause_max = std::min(stall_timeout_, kMessagePauseMax);
  const size_t header_size = sizeof(uint32_t) + (has_type ? 1 : 0);
  TM_TRY(Await(header_size, deadline, pause_max, stop));
  WireReader header(input_.view().substr(taken_));
  const char type = has_type ? header.Read<char>() : '\0';
  const size_t length = header.Read<uint32_t>();
  if (length < sizeof(uint32_t) || length > bytes_max) {
    return Malformed(fmt::format("a message that claims {} bytes, where 4B to {} are allowed",
                                 length, FormatBytes(bytes_max)));
  }
  const size_t body_size = length - sizeof(uint32_t);
  TM_TRY(Await(header_size + body_size, deadline, pause_max, stop));
  taken_ += header_size + body_size;
  return Packet{type, input_.view().substr(taken_ - body_size, body_size)};
}

Result<Packet> Channel::ReadBeforeLogin(bool has_type, Instant deadline,
                                        const std::stop_token& stop) {
  return Take(has_type, kLoginPacketBytesMax, deadline, stop);
}

Result<Packet> Channel::Read(bool may_idle, const std::stop_token& stop) {
  TM_TRY(Await(1, Instant::max(), may_idle ? kForever : stall_timeout_, stop));
  // Check the type before waiting for the body: garbage could claim a length that never arrives.
  if (std::string_view("BCDEFHPQSXcdf").find(input_.view()[taken_]) == std::string_view::npos) {
    return Malformed("a message of an unknown type");
  }
  return Take(true, kMessageBytesMax, Instant::max(), stop);
}

Result<char> Channel::PeekType(const std::stop_token& stop) {
  TM_TRY(Await(1, Instant::max(), stall_timeout_, stop));
  return input_.view()[taken_];
}

Status Channel::KeepRow(size_t start, bool is_owed) {
  Status kept;
  if (output_.size() - start > kRowBytesMax) {
    kept = SqlError(sqlstate::kLimitExceeded, "a row of the result is larger than 1GB",
                    "ask for fewer columns");
    // End the connection, since an ordinary error would tell the client that the statement had no
    // effect.
    if (is_owed) Break(kept.error());
  } else if (!is_owed) {
    kept = output_memory_.Set(output_.size());
  }
  if (!kept) output_.resize(start);
  return kept;
}

void Channel::SendReport(std::string_view severity, const Error& error) {
  Send(severity == "NOTICE" ? 'N' : 'E', [&](std::string& out) {
    AppendString(severity, out += 'S');
    AppendString(severity, out += 'V');
    AppendString(SqlStateOf(error), out += 'C');
    AppendString(Shown(error.cause), out += 'M');
    if (!error.remedy.empty()) AppendString(Shown(error.remedy), out += 'H');
    // Drivers recognize a stale plan by the name of the PostgreSQL routine that raises the error.
    if (error.cause == kStalePlan) AppendString("RevalidateCachedQuery", out += 'R');
    out += '\0';
  });
}

Status Channel::Flush(const std::stop_token& stop) {
  Status status;
  size_t sent = 0;
  while (status && sent < output_.size()) {
    const auto count = socket_.Write(std::string_view(output_).substr(sent),
                                     MonotonicNow() + stall_timeout_, stop);
    if (!count || *count == 0)
      status = Break(count ? Stalled("with output unread") : count.error());
    sent += count.value_or(0);
  }
  output_.erase(0, sent);
  if (output_.empty()) (void)output_memory_.Set(0);
  if (output_.capacity() > kMiB && output_.empty()) output_.shrink_to_fit();
  return status;
}

Status Channel::FlushIfFull(const std::stop_token& stop) {
  return output_.size() < kBufferBytes ? Status() : Flush(stop);
}

void Channel::Close(const Error& error, const std::stop_token& stop) {
  if (error.kind == ErrorKind::kReaderGone) return;
  if (unfinished_) output_.resize(*unfinished_);
  SendReport("FATAL", error);
  stall_timeout_ = 1s;
  if (Flush(stop)) socket_.Linger(stop);
}

}  // namespace tidemark::server
