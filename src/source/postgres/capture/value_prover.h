#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "log/writer.h"
#include "source/postgres/access.h"
#include "source/postgres/capture/fetch_round.h"
#include "source/postgres/capture/fill.h"
#include "source/postgres/capture/heartbeat.h"
#include "source/postgres/capture/later_writes.h"

namespace tidemark::pg {

// Fetches the large values that updates have left out, and writes a Fill for each update. A value
// from the table is used only if it is known to be that of the update's timestamp: either the
// update's own transaction wrote the version that was read, or the stream has passed a marker from
// after the read, with no later write of the column. Updates wait for that marker, within a limit
// of time and of size.
//
// For one thread. The constructor's references, and the rows' table versions, must outlive it.
class ValueProver {
 public:
  ValueProver(const Access& access, Connection& connection, const SpillSpace& space,
              Heartbeat& heartbeat, changelog::Writer& values)
      : access_(access),
        connection_(connection),
        heartbeat_(heartbeat),
        values_(values),
        round_(connection, space) {}

  // Takes an update that lacks a value. Its place has its own position, its commit's in
  // `last_commit_lsn`, and its transaction.
  void Add(const Row& update, Oid relation);
  // Takes each change of the tables that Add has had, while `is_idle` is false.
  void NoteChange(const Row& change) { later_writes_.Note(change); }
  // No value can be proven across DDL.
  void NoteNewShape(Timestamp at) { later_writes_.Forget(at); }
  void NoteHeartbeat(uint64_t number) { passed_ = number; }
  // Has `mark` written after the fills of the updates so far.
  void AddEnd(const changelog::Mark& mark);

  // Writes the fills that need wait no longer. With `is_forced`, none waits for its marker.
  Status Release(bool is_forced);
  bool is_idle() const { return held_.empty(); }
  size_t held_bytes() const { return held_bytes_; }

 private:
  struct Held {
    RowBatch updates;
    std::optional<changelog::Mark> end;
  };
  enum class Proof : uint8_t { kNone, kOwnVersion, kStreamPassed, kPending };

  // Returns false if the update has to wait.
  Result<bool> Complete(const Row& update, bool is_forced);
  Status BeginRound();
  Proof Prove(const Row& update, const FetchRound::Fetched& fetched, bool is_forced);
  Status ReadEvidence(Oid leaf);

  const Access& access_;
  Connection& connection_;
  Heartbeat& heartbeat_;
  changelog::Writer& values_;

  std::deque<Held> held_;
  size_t held_bytes_ = 0;
  size_t offset_ = 0;  // Of the next update in the first of `held_`.
  std::map<const TableVersion*, Oid> relations_;
  LaterWrites later_writes_;
  uint64_t passed_ = 0;

  FetchRound round_;
  size_t round_bytes_ = 0;  // Of the held updates that were there when the round was read.
  std::optional<uint64_t> marker_;
  Instant marker_deadline_;
  std::map<Oid, std::pair<Oid, Oid>> evidence_;  // Each leaf's file and membership, for this round.

  RowReader reader_;
  Fill fill_;
  std::string encoded_;
};

}  // namespace tidemark::pg
