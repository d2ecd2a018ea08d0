#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/spool.h"
#include "pg/connection.h"
#include "source/postgres/access.h"
#include "source/postgres/lsn.h"

namespace tidemark::pg {

// Reads a backlog in bulk: from a temporary copy of the slot, in chunks, over COPY. A walsender
// makes a system call for each message, and COPY does not.
//
// The reader's own thread takes each chunk off the server whole, so that no stalled sink keeps a
// snapshot open there. One other thread calls Next, and gets parts that end between two
// transactions, even after a failure. `access` must outlive the reader.
class BulkReader {
 public:
  struct Message {
    Lsn lsn;
    std::string_view bytes;
  };

  // Whether so many messages from so much log come faster in bulk, which reads the log twice.
  static bool IsDense(uint64_t messages, uint64_t log_bytes);
  // Returns what permanently keeps this role from reading in bulk, if anything. A few megabytes of
  // log can decode to gigabytes, so the role must be able to bound the server's temporary file.
  static Result<std::optional<Error>> FindObstacle(Connection& connection);
  // Whether the log after `from` is long enough, and the server has a slot to spare.
  static Result<bool> IsWorthStarting(Connection& connection, const std::string& slot, Lsn from);

  // `from` is the end of a commit, and the slot is not confirmed past it.
  BulkReader(const Access& access, const SpillSpace& space, Lsn from);

  // The next message, valid until the next call. Returns nothing while the next part is under way,
  // and after the last part.
  Result<std::optional<Message>> Next();
  // Waits until Next may have something, or the reader's thread has ended.
  Status Await(Duration timeout, const std::stop_token& stop);
  // Why reading has ended: success at the backlog's end, or an error. Empty until Next has returned
  // every message.
  std::optional<Status> outcome() const;

 private:
  struct Part {
    explicit Part(const SpillSpace& space) : rows(space) {}

    Spool rows;  // In COPY's binary format.
    Spool::Reader reader{rows};
    uint64_t offset = 0;  // Where the next row starts.
  };
  struct Chunk {
    uint64_t messages = 0;
    uint64_t bytes = 0;
    size_t parts = 0;
  };

  Status Run(Lsn from, const std::stop_token& stop);
  Result<Chunk> Fetch(Connection& connection, Lsn past);
  void HandOn(std::unique_ptr<Part> part, Chunk& chunk);

  const Access& access_;
  const SpillSpace space_;
  const std::string slot_;
  std::unique_ptr<Part> current_;

  mutable std::mutex mutex_;  // Guards `ready_` and `outcome_`.
  std::deque<std::unique_ptr<Part>> ready_;
  std::optional<Status> outcome_;
  std::condition_variable_any changed_;
  std::jthread thread_;
};

}  // namespace tidemark::pg
