#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "source/batch_writer.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "source/postgres/stream/fetch_round.h"
#include "source/postgres/stream/heartbeat.h"
#include "source/postgres/stream/later_writes.h"
#include "source/postgres/stream/owed_keys.h"

namespace tidemark::pg {

// Fills in the large values that updates have left out of the log, and passes all events on in
// their order. A value from the table is used only if it is known to be that of the row's
// timestamp: either the change's own transaction wrote the version that was read, or the stream has
// passed a marker from after the read, with no later write of the column. Events wait for that
// marker, within a limit of time and of size.
//
// Any other cell stays unavailable. Its key is then owed, unless a later change is sure to follow.
//
// For one thread. The constructor's references must outlive the fetcher.
class ToastFetcher {
 public:
  ToastFetcher(const Config& config, Connection& connection, const TableSet& tables,
               Heartbeat& heartbeat, OwedKeys& owed, EventWriter& out);

  // Takes each change as the stream has it, and adds what a fetch will need to know.
  void Prepare(Row& change, uint32_t xid);
  // False if no change that Prepare has taken needs a fetch.
  bool may_fetch() const { return !later_writes_.empty(); }
  // Notes that the stream has passed this attempt's heartbeat with this number.
  void NoteHeartbeat(uint64_t number) { passed_ = number; }
  uint64_t passed() const { return passed_; }
  size_t held_bytes() const { return held_bytes_; }
  // Call this when every change that Prepare has taken is pushed, or lacks nothing.
  void NoteAllPushed() {
    if (held_.empty()) later_writes_.Clear();
  }

  struct Needs {
    bool fetch = false;  // Some of the event's rows may lack a value.
    // The event's resolved spans are left out if a key is owed by the time that it leaves.
    bool no_owed_key = false;
  };
  Status Push(Event event, Needs needs);
  // Passes on the events that need wait no longer.
  Status Release() { return ReleaseHeld(false); }
  // Passes on all events, without waiting for any marker.
  Status Drain() { return ReleaseHeld(true); }

 private:
  struct Held {
    Event event;
    Needs needs;
  };

  enum class Proof : uint8_t { kNone, kOwnVersion, kStreamPassed, kPending };

  bool Wants(const Row& row) const;
  Status ReleaseHeld(bool is_forced);
  // These two return false if the row at `offset_` has to wait.
  Result<bool> ReleaseRows(const RowBatch& rows, bool is_forced);
  Result<bool> Complete(Row& row, bool is_forced);
  Status Send(Event event, Needs needs);
  Status BeginRound();
  Result<Proof> Prove(const Row& row, const FetchRound::Fetched& fetched, bool is_forced);
  Result<bool> HasOnlyLoggedChanges(Oid leaf);

  const Config& config_;
  Connection& connection_;
  const TableSet& tables_;
  Heartbeat& heartbeat_;
  OwedKeys& owed_;
  EventWriter& out_;

  std::deque<Held> held_;
  size_t held_bytes_ = 0;
  size_t offset_ = 0;   // Of the next row in the first held event.
  BatchWriter writer_;  // Has the rows before that one.
  LaterWrites later_writes_;
  uint64_t passed_ = 0;

  FetchRound round_;
  size_t round_events_ = 0;  // How many of the held events were there when the round was read.
  std::optional<uint64_t> marker_;
  Instant marker_deadline_;
  std::map<Oid, bool> has_only_logged_changes_;  // By leaf, for this round.

  RowReader reader_;
  std::vector<Cell> cells_;
  std::string key_;
};

}  // namespace tidemark::pg
