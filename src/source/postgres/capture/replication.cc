#include "source/postgres/capture/replication.h"

#include <endian.h>
#include <fmt/core.h>
#include <libpq-fe.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "base/wait.h"
#include "base/wire.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/capture/gap.h"
#include "source/postgres/stream/pgoutput.h"

namespace tidemark::pg {

using namespace std::chrono_literals;

// The warnings of a wait for a standby and of a skipped publication share a SQLSTATE, so the name
// of the server's function tells them apart.
void SkipWatch::OnNotice(std::string_view sqlstate, std::string_view function,
                         const std::string& message) {
  if (function == "StandbySlotsHaveCaughtup") {
    if (std::exchange(last_wait_, message) == message) return;
    LogWarning("PostgreSQL holds the stream back for a standby: {}", message);
  } else if (sqlstate == "55000") {
    warning_ = Unfollowable("PostgreSQL " + message);
  }
}

SkipWatch::SkipWatch(Connection& connection) : connection_(connection) {
  const auto on_notice = [](void* watch, const PGresult* notice) {
    const char* sqlstate = PQresultErrorField(notice, PG_DIAG_SQLSTATE);
    const char* message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    const char* function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    if (sqlstate != nullptr && message != nullptr)
      static_cast<SkipWatch*>(watch)->OnNotice(sqlstate, function == nullptr ? "" : function,
                                               message);
  };
  PQsetNoticeReceiver(connection_.get(), on_notice, this);
}

SkipWatch::~SkipWatch() {
  PQsetNoticeReceiver(connection_.get(), [](void*, const PGresult*) {}, nullptr);
}

void Confirmation::Raise(Lsn lsn) {
  const std::lock_guard lock(mutex_);
  if (lsn <= lsn_) return;
  lsn_ = lsn;
  raised_.notify_all();
}

void Confirmation::Reset(Lsn lsn) {
  const std::lock_guard lock(mutex_);
  lsn_ = lsn;
}

Lsn Confirmation::lsn() const {
  const std::lock_guard lock(mutex_);
  return lsn_;
}

Lsn Confirmation::AwaitChange(Lsn known, Duration timeout, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  raised_.wait_for(lock, stop, timeout, [&] { return lsn_ != known; });
  return lsn_;
}

ReplicationStream::ReplicationStream(Connection connection, Confirmation& confirmation)
    : confirmation_(confirmation),
      connection_(std::move(connection)),
      socket_(PQsocket(connection_.get())) {}

Result<std::unique_ptr<ReplicationStream>> ReplicationStream::Start(Connection connection,
                                                                    const Access& access, Lsn from,
                                                                    Confirmation& confirmation) {
  TM_ASSIGN(const Rows setting,
            connection.Query("SELECT setting FROM pg_settings WHERE name = 'wal_sender_timeout'"));
  const std::chrono::milliseconds timeout(setting.Int(0, 0));
  const Duration interval = timeout > 0s ? std::clamp<Duration>(timeout / 4, 10ms, 1s) : 1s;

  TM_ASSIGN(const std::string publications, ListPublications(connection, access));
  std::unique_ptr<ReplicationStream> stream(
      new ReplicationStream(std::move(connection), confirmation));
  // A replication command has no backslash escapes.
  TM_TRY(stream->connection_.Execute(
      fmt::format("START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', messages 'true', "
                  "publication_names {})",
                  QuoteName(access.slot), from.ToString(), Enclose(publications, '\''))));
  stream->reporter_ = std::jthread([self = stream.get(), interval](const std::stop_token& stop) {
    self->Report(interval, stop);
  });
  return stream;
}

Result<std::optional<std::string_view>> ReplicationStream::Next() {
  while (true) {
    if (next_packet_ == packets_.size()) {
      TM_TRY(Refill());
      if (packets_.empty()) return std::optional<std::string_view>();
    }
    const Packet& packet = packets_[next_packet_++];
    WireReader in({packet.bytes.get(), packet.size});
    if (in.Read<char>() == 'w') {
      message_lsn_ = {in.Read<uint64_t>()};
      in.Take(8);  // The end of the server's log.
      sent_nanos_ = UnixNanos(in.Read<int64_t>());
      return std::optional(in.rest());
    }
    TM_TRY(AnswerKeepalive(in.rest()));
  }
}

Status ReplicationStream::Await(Duration timeout) {
  TM_TRY(WaitForFd(socket_, POLLIN, timeout, connection_.stop()));
  return {};
}

Result<bool> ReplicationStream::HasReached(Lsn start) {
  if (next_packet_ == packets_.size()) TM_TRY(Refill());
  for (; next_packet_ < packets_.size(); ++next_packet_) {
    const std::string_view packet(packets_[next_packet_].bytes.get(), packets_[next_packet_].size);
    if (packet.starts_with('w')) return true;
    TM_TRY(AnswerKeepalive(packet.substr(1)));
  }
  const std::lock_guard lock(mutex_);
  return received_ >= start;
}

void ReplicationStream::NoteCommitTime(int64_t commit_nanos) {
  is_behind_ = Duration(sent_nanos_ - commit_nanos) > 100ms;
  SetBatching(is_behind_);
}

Status ReplicationStream::Refill() {
  packets_.clear();
  next_packet_ = 0;
  if (connection_.stop().stop_requested()) return Stopped();
  TM_TRY(TakeBufferedPackets());
  if (packets_.empty() && batching_) {
    TM_TRY(Await(2ms));
    TM_TRY(TakeBufferedPackets());
    if (packets_.empty()) SetBatching(false);
  }
  return skips_.Check();
}

Status ReplicationStream::TakeBufferedPackets() {
  const std::lock_guard lock(mutex_);
  // The second read finds what TLS holds back, which the socket does not show.
  for (int reads = 0;; ++reads) {
    char* bytes = nullptr;
    int size = 0;
    while ((size = PQgetCopyData(connection_.get(), &bytes, 1)) > 0) {
      packets_.push_back({{bytes, PQfreemem}, static_cast<size_t>(size)});
    }
    if (!packets_.empty()) return {};
    if (size < 0) return Ended();
    if (reads == (PQsslInUse(connection_.get()) != 0 ? 2 : 1)) return {};
    if (PQconsumeInput(connection_.get()) == 0) return connection_.Lost();
  }
}

Error ReplicationStream::Ended() {
  if (PQstatus(connection_.get()) == CONNECTION_BAD) return connection_.Lost();
  if (const auto last = connection_.Finish(); !last) {
    if (connection_.sqlstate() == "42704") return Unfollowable(last.error().cause);
    const Error& error = last.error();
    if (!connection_.cannot_send_value()) return error;
    return Gap("PostgreSQL cannot decode the next transaction in its log: " + error.cause);
  }
  return {"PostgreSQL has ended the stream, as it does to shut down", "", Retry::kWithBackoff};
}

Status ReplicationStream::AnswerKeepalive(std::string_view body) {
  WireReader in(body);
  const Lsn sent{in.Read<uint64_t>()};
  in.Take(8);
  const bool wants_reply = in.Read<uint8_t>() != 0;
  if (!in.ok()) return Error{"cannot read a replication packet", "", Retry::kWithBackoff};
  const std::lock_guard lock(mutex_);
  received_ = std::max(received_, sent);
  // A server that shuts down waits until all it has sent is flushed. Given no flush position, it
  // settles for the received one, and leaves the slot where it is.
  if (wants_reply) SendStatus({});
  return {};
}

// The server writes each message on its own. Waking for every one costs both sides more than the
// decoding does.
void ReplicationStream::SetBatching(bool batching) {
  if (std::exchange(batching_, batching) == batching) return;
  const int bytes = batching ? 64 * 1024 : 1;
  setsockopt(socket_, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
}

void ReplicationStream::Report(Duration interval, const std::stop_token& stop) {
  // A stop ends the wait too, so the last position is still reported.
  for (Lsn confirmed; !stop.stop_requested() || confirmed != confirmation_.lsn();) {
    confirmed = confirmation_.AwaitChange(confirmed, interval, stop);
    const std::lock_guard lock(mutex_);
    SendStatus(confirmed);
  }
}

// Errors are ignored here, since the next read reports them.
void ReplicationStream::SendStatus(Lsn flushed) {
  const std::array<uint64_t, 4> fields{htobe64((flushed == Lsn{} ? received_ : flushed).value),
                                       htobe64(flushed.value), htobe64(flushed.value),
                                       htobe64(PostgresMicros(Timestamp::Now().wall_nanos))};
  std::array<char, 1 + sizeof fields + 1> packet{'r'};
  std::memcpy(&packet[1], fields.data(), sizeof fields);
  if (PQputCopyData(connection_.get(), packet.data(), packet.size()) == 1) {
    PQflush(connection_.get());
  }
}

}  // namespace tidemark::pg
