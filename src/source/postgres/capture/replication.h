#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "pg/connection.h"
#include "source/postgres/access.h"
#include "source/postgres/lsn.h"

namespace tidemark::pg {

// Holds the position up to which the slot may be confirmed. It outlasts any one stream, and any
// thread may use it.
class Confirmation {
 public:
  void Raise(Lsn lsn);
  // Call this between two streams, with the position that the slot has.
  void Reset(Lsn lsn);
  Lsn lsn() const;
  // Returns the position once it differs from `known`, or after `timeout` or a stop.
  Lsn AwaitChange(Lsn known, Duration timeout, const std::stop_token& stop);

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any raised_;
  Lsn lsn_;
};

// Listens on one connection for the warning that changes were skipped, and turns it into an error:
// where older versions fail on a missing publication, PostgreSQL 18 only warns. It also logs when
// the stream waits for a standby. The connection must outlive the watch.
class SkipWatch {
 public:
  explicit SkipWatch(Connection& connection);
  SkipWatch(const SkipWatch&) = delete;
  ~SkipWatch();

  Status Check() const { return warning_ ? *warning_ : Status(); }

 private:
  void OnNotice(std::string_view sqlstate, std::string_view function, const std::string& message);

  Connection& connection_;
  std::optional<Error> warning_;
  std::string last_wait_;
};

// Reads a slot through START_REPLICATION. One thread reads the stream. The stream's own thread
// keeps reporting to the server, which would otherwise drop a reader that is held up by a full
// log. After an error, start a new stream.
class ReplicationStream {
 public:
  static Result<std::unique_ptr<ReplicationStream>> Start(Connection connection,
                                                          const Access& access, Lsn from,
                                                          Confirmation& confirmation);

  // The next pgoutput message, valid until the next call, or nothing if none has arrived. It
  // waits only while the stream is behind, and then for 2 ms at most. An error of the kind
  // kGap means that the server cannot decode a change.
  Result<std::optional<std::string_view>> Next();
  // Where the last message's change is in the log. Only a commit's position is a place to resume
  // from.
  Lsn message_lsn() const { return message_lsn_; }
  // Waits until Next may have something.
  Status Await(Duration timeout);

  // Whether the server has come to `start`, where the stream began. It rereads the log before that.
  Result<bool> HasReached(Lsn start);

  // Notes a transaction's commit time. Reads are batched while the transactions that arrive are
  // old.
  void NoteCommitTime(int64_t commit_nanos);
  int64_t sent_nanos() const { return sent_nanos_; }
  bool is_behind() const { return is_behind_; }

 private:
  struct Packet {
    std::unique_ptr<char, void (*)(void*)> bytes;
    size_t size = 0;
  };

  ReplicationStream(Connection connection, Confirmation& confirmation);
  Status Refill();
  Status TakeBufferedPackets();
  Error Ended();
  Status AnswerKeepalive(std::string_view body);
  void SetBatching(bool batching);
  void Report(Duration interval, const std::stop_token& stop);
  void SendStatus(Lsn flushed);

  Confirmation& confirmation_;
  std::vector<Packet> packets_;
  size_t next_packet_ = 0;
  Lsn message_lsn_;
  int64_t sent_nanos_ = 0;  // The server's clock, as it sent the last message.
  bool is_behind_ = false;  // Judged by the last transaction's age.
  bool batching_ = false;   // Set with `is_behind_`, and cleared when the socket runs dry.

  // Guards `connection_` and `received_`. Taken once for each read, not for each message.
  std::mutex mutex_;
  Connection connection_;
  Lsn received_;
  const int socket_;
  SkipWatch skips_{connection_};
  std::jthread reporter_;
};

}  // namespace tidemark::pg
