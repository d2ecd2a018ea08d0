#pragma once

#include <cstdint>
#include <vector>

#include "base/span.h"
#include "pg/connection.h"

namespace tidemark::pg {

inline constexpr uint32_t kEndOfHeap = UINT32_MAX;

// A table's file. A rewrite gives it a new filenode, and every row a new place.
struct Heap {
  Oid oid = 0;
  Oid filenode = 0;
  uint32_t blocks = 0;
  uint32_t scan = 0;  // See WatchedLeaf::scan.
};

// The blocks [first, past) of a heap.
struct Piece {
  uint32_t first = 0;
  uint32_t past = kEndOfHeap;

  bool operator==(const Piece&) const = default;
};

Span SpanOf(const Heap& heap, Piece piece);

// Returns pieces for every block that the sorted spans `finished` do not cover, including blocks
// past the heap's known end.
std::vector<Piece> PlanPieces(const Heap& heap, const std::vector<ResolvedSpan>& finished);

}  // namespace tidemark::pg
