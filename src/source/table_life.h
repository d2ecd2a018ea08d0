#pragma once

#include <cstdint>

// A table's life in a feed. Nothing here does I/O, and only Transition changes a life.
namespace tidemark {

// A scan reads leaves: partitions, or a table that has none. A gap takes in a whole table. So each
// leaf has one of the first five states, and the table above them the first or one of the last two.
enum class TableLife : uint8_t {
  kStreaming,    // Consumers have its rows, and get its changes.
  kBackfilling,  // Its changes count, and its rows are owed: at the start, or again after DDL.
  // It is new, and owes its first scan. The stream may still hold changes from before it belonged
  // to the feed, so those are passed by up to that scan's snapshot.
  kJoining,
  kAdopted,  // A new partition that owes its first scan, and whose changes count already.
  kGone,  // A partition that had left its table when the stream showed it. It waits for its drop.
  // Some of its changes were not logged, or not with its key. The stream has yet to come to those.
  kGapAhead,
  kSuspended,  // The stream has come to the gap, and its changes are passed by until it starts
               // over.
};

enum class TableEvent : uint8_t {
  kJoined,    // It has come into the feed, or into a table that starts over.
  kAttached,  // It is a new partition, and was its table's for all of the stream that follows.
  kFoundGone,
  kScanOwed,
  kSnapshotReached,  // The stream has been delivered up to the snapshot of its scan.
  kScanned,
  kGapFound,
  kGapReached,
  kRestarted,  // Its truncate is in the stream, and its leaves join anew.
};

TableLife Transition(TableLife life, TableEvent event);

// Whether nothing may be resolved until its rows have been sent.
inline bool OwesScan(TableLife life) {
  return life != TableLife::kStreaming && life != TableLife::kGone;
}
inline bool PassesChangesBy(TableLife life) {
  return life == TableLife::kJoining || life == TableLife::kSuspended;
}
// Whether it has joined, and the stream has not reached the snapshot of its first scan.
inline bool IsNew(TableLife life) {
  return life == TableLife::kJoining || life == TableLife::kAdopted || life == TableLife::kGone;
}
// Whether it is new, and its changes count all the same.
inline bool IsAdopted(TableLife life) { return IsNew(life) && !PassesChangesBy(life); }
inline bool HasGap(TableLife life) {
  return life == TableLife::kGapAhead || life == TableLife::kSuspended;
}

}  // namespace tidemark
