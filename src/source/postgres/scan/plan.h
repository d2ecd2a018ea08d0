#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/span.h"
#include "base/timestamp.h"
#include "pg/connection.h"

namespace tidemark::pg {

inline constexpr uint32_t kEndOfHeap = UINT32_MAX;

// A table's file. A rewrite gives it a new filenode, and every row a new place.
struct Heap {
  Oid oid = 0;
  Oid filenode = 0;
  uint32_t blocks = 0;
  uint32_t scan = 0;  // See WatchedLeaf::scan.

  bool operator==(const Heap&) const = default;
};

// The blocks [first, past) of a heap.
struct Piece {
  uint32_t first = 0;
  uint32_t past = kEndOfHeap;

  bool operator==(const Piece&) const = default;
};

Span SpanOf(const Heap& heap, Piece piece);

// Divides a heap for a scan in one snapshot. The last piece has no end.
std::vector<Piece> PlanPieces(const Heap& heap);

// Chooses the pieces of one heap for a scan beside the stream, each of about a given size. It does
// no I/O. The heap's length at the first read is enough, since the stream has all later rows.
class BlockCursor {
 public:
  // What the read of a piece has shown.
  struct Reading {
    Piece piece;  // It may end before the one that was asked for.
    uint32_t blocks = 0;
    uint64_t bytes = 0;
    Duration took{};
  };

  // Starts at the block `first`, and passes by the sorted spans `finished`. With `is_selective`,
  // few of the rows may be wanted, so a piece may be long, and each waits for the one before it.
  BlockCursor(const Heap& heap, uint32_t first, const std::vector<ResolvedSpan>& finished,
              bool is_selective, uint64_t piece_bytes);

  const Heap& heap() const { return heap_; }
  // Returns nothing until an earlier piece has been read, or if no piece is left.
  std::optional<Piece> Next();
  void NoteRead(const Reading& reading);
  // Pieces are sent in their order. Returns whether the scan is done.
  bool NoteSent(Piece piece);
  // Forgets the pieces that are not sent. With `shrinks`, the next is as small as can be.
  void Rewind(bool shrinks);

  uint32_t sent() const { return sent_; }
  std::optional<uint32_t> blocks() const { return blocks_; }
  // How many of `blocks` are still to be sent.
  uint32_t CountLeft() const;

 private:
  // The unfinished blocks from `block` on, up to the next finished one.
  Piece GapFrom(uint32_t block) const;

  Heap heap_;
  std::vector<Piece> finished_;
  bool is_selective_;
  uint64_t piece_bytes_;
  uint32_t sent_;
  uint32_t asked_;
  bool awaits_reading_ = false;
  std::optional<uint32_t> blocks_;
  uint32_t step_ = 16;
  Duration quickest_ = Duration::max();  // The shortest time that a piece has taken.
};

}  // namespace tidemark::pg
