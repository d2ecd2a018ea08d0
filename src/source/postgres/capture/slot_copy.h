#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/spool.h"
#include "pg/connection.h"
#include "source/postgres/access.h"
#include "source/postgres/capture/bulk_plan.h"

namespace tidemark::pg {

// Whole transactions of pgoutput, as COPY has sent them. For one thread at a time.
class BulkPart {
 public:
  static constexpr size_t kRowHeaderBytes = 18;  // The count of fields, the LSN, and two lengths.

  struct Message {
    Lsn lsn;
    std::string_view bytes;
  };

  explicit BulkPart(const SpillSpace& space) : rows_(space) {}

  uint64_t size() const { return rows_.size(); }
  bool has_next() const { return offset_ + kRowHeaderBytes <= size(); }
  // The message is valid until the next call.
  Result<Message> Next();

 private:
  friend class SlotCopy;

  Spool rows_;  // In COPY's binary format.
  Spool::Reader reader_{rows_};
  uint64_t offset_ = 0;  // Where the next row starts.
};

// A session with a temporary copy of a capture's slot, which it reads over COPY. A walsender makes
// a system call for each message, and COPY does not. For one thread. `access` must outlive it.
class SlotCopy {
 public:
  // The slot keeps more log while copies are read, and must not reach max_slot_wal_keep_size.
  static constexpr uint64_t kSafeLogMin = 2048 * kMiB;
  static constexpr uint64_t kPassedAgainMax = 2048 * kMiB;

  struct Place {
    Lsn restart;  // Where each statement starts to read.
    Lsn confirmed;
    Lsn flushed;           // The end of the server's log.
    bool is_safe = false;  // The capture's own slot is far from being lost.
  };
  struct Output {
    const SpillSpace& space;
    uint64_t part_bytes = 0;  // A part ends at the first commit past this. `take` may change it.
    std::function<Status(std::unique_ptr<BulkPart>)> take;
  };

  // Returns what permanently keeps this role from reading in bulk, if anything. A few megabytes of
  // log can decode to gigabytes, so the role must be able to bound the server's temporary file.
  static Result<std::optional<Error>> FindObstacle(Connection& connection);
  // Fails if the slot is confirmed past `from`, or the server would have no free slot left. Unless
  // `is_first`, it must also have connections to spare.
  static Result<SlotCopy> Make(const Access& access, Lsn from, bool is_first,
                               const std::stop_token& stop);

  Result<Place> ReadPlace();
  Status Advance(Lsn to);
  // Reads from the copy's position until `past`. Returns the number of messages.
  Result<uint64_t> Read(Lsn past, Output& output);

 private:
  SlotCopy(const Access& access, Connection connection);

  const Access& access_;
  Connection connection_;
  std::string slot_;
};

}  // namespace tidemark::pg
