#pragma once

#include <cstdint>

// A table's life in a feed. Nothing here does I/O, and only Transition changes a life.
namespace tidemark {

// The state of a leaf or of a table. A scan reads leaves (partitions, or a table that has none),
// whereas a gap affects a whole table. So a leaf is in one of the first five states, and the table
// above the leaves is kStreaming, kGapAhead or kSuspended.
enum class TableLife : uint8_t {
  kStreaming,  // Consumers have the rows, and get the changes.
  // The leaf's changes are delivered, and it owes a scan: the initial one, or another after DDL.
  kBackfilling,
  // The leaf is new, and owes its first scan. The stream may still hold changes from before the
  // leaf belonged to the feed, so its changes are skipped until that scan begins.
  kJoining,
  kAdopted,  // A new partition that owes its first scan. Its changes are sent even before that.
  // A partition that had already left its table when the stream first showed it. It waits for its
  // drop notice.
  kGone,
  // Some of the table's changes were not logged, or were logged without its key. The stream has not
  // reached that gap yet.
  kGapAhead,
  // The stream has reached the gap. The table's changes are skipped until the table starts over.
  kSuspended,
};

enum class TableEvent : uint8_t {
  kJoined,  // The leaf has come into the feed, or belongs to a table that starts over.
  // The leaf is a new partition, and belongs to its table in all of the stream that follows.
  kAttached,
  kFoundGone,
  kScanOwed,
  // The stream has passed a marker from after which it has all of the new leaf's changes.
  kScanBegun,
  kScanned,
  kGapFound,
  kGapReached,
  kRestarted,  // The table's truncate notice is in the stream, and its leaves join anew.
};

TableLife Transition(TableLife life, TableEvent event);

// Whether the rows still have to be sent by a scan. Nothing may be resolved until then.
inline bool OwesScan(TableLife life) {
  return life != TableLife::kStreaming && life != TableLife::kGone;
}
inline bool SkipsChanges(TableLife life) {
  return life == TableLife::kJoining || life == TableLife::kSuspended;
}
// Whether the leaf has joined, and its first scan has not begun.
inline bool IsNew(TableLife life) {
  return life == TableLife::kJoining || life == TableLife::kAdopted || life == TableLife::kGone;
}
// Whether the leaf is new, and its changes are delivered all the same.
inline bool IsAdopted(TableLife life) { return IsNew(life) && !SkipsChanges(life); }
inline bool HasGap(TableLife life) {
  return life == TableLife::kGapAhead || life == TableLife::kSuspended;
}

}  // namespace tidemark
