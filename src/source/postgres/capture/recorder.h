#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "source/postgres/capture/clock.h"
#include "source/postgres/capture/slot_stream.h"
#include "source/postgres/capture/surveyor.h"

namespace tidemark::pg {

// Writes a slot's stream to the change log: each transaction stamped, unmerged, and with the looks
// at the catalog in their places. One thread calls Begin and then Run, once. The references must
// outlive the recorder.
class Recorder {
 public:
  // `stream` starts at `from`, which is the log's end. `interval` gives the heartbeats' pace.
  Recorder(const Surveyor::Parts& parts, SlotStream& stream, const Position& from,
           std::function<Duration()> interval)
      : parts_(parts),
        stream_(stream),
        interval_(std::move(interval)),
        surveyor_(parts),
        clock_(from.clock),
        position_(from.lsn) {}

  // Takes the first look. `notes` stand at the log's end.
  Status Begin(const changelog::Notes& notes);
  // Ends only with an error.
  Status Run();

 private:
  Status Take(std::string_view message);
  Status OnChange(std::string_view message);
  Status OnMessage(const LogicalMessage& logical, std::string_view message);
  Status OnCommit(const Commit& commit);
  Status Append(uint32_t table, std::string_view message);
  Status Stamp();
  Status TakeLook();
  bool IsLookDue() const { return surveyor_.is_look_wanted() || MonotonicNow() >= look_due_; }

  const Surveyor::Parts parts_;
  SlotStream& stream_;
  const std::function<Duration()> interval_;
  Surveyor surveyor_;
  PgoutputDecoder decoder_;
  CommitClock clock_;
  Lsn position_;

  // The open transaction.
  std::optional<pg::Begin> open_;
  bool is_stamped_ = false;
  std::optional<uint64_t> heartbeat_;
  Oid lacks_value_ = 0;  // The last relation that it has a kLacksValueTable record for.

  std::string scratch_;
  Instant rested_;
  Instant look_due_;
};

}  // namespace tidemark::pg
