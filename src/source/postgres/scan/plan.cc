#include "source/postgres/scan/plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "source/postgres/state.h"

namespace tidemark::pg {
namespace {

std::string KeyPrefix(const Heap& heap) {
  return fmt::format("{}{}/{}/{}/", NodeSpan().start, heap.oid, heap.filenode, heap.scan);
}

// Divides `gap` into pieces of 1 to 32 MB: little to redo after a crash, and enough to be worth a
// query.
void Divide(const Heap& heap, Piece gap, std::vector<Piece>& pieces) {
  const uint32_t step = std::clamp(heap.blocks / 64, 128U, 4096U);
  while (gap.first < gap.past) {
    const bool last = uint64_t{gap.first} + step >= std::min(gap.past, heap.blocks);
    pieces.push_back({gap.first, last ? gap.past : gap.first + step});
    gap.first = pieces.back().past;
  }
}

}  // namespace

Span SpanOf(const Heap& heap, Piece piece) {
  return {fmt::format("{}{:08x}", KeyPrefix(heap), piece.first),
          fmt::format("{}{:08x}", KeyPrefix(heap), piece.past)};
}

std::vector<Piece> PlanPieces(const Heap& heap, const std::vector<ResolvedSpan>& finished) {
  const std::string prefix = KeyPrefix(heap);
  std::vector<Piece> pieces;
  uint32_t next = 0;
  for (const ResolvedSpan& done : finished) {
    std::string_view start = done.span.start;
    std::string_view end = done.span.end;
    if (!ConsumePrefix(start, prefix) || !ConsumePrefix(end, prefix)) continue;
    const auto first = ParseNumber<uint32_t>(start, 16);
    const auto past = ParseNumber<uint32_t>(end, 16);
    if (!first || !past) continue;
    Divide(heap, {next, *first}, pieces);
    next = *past;
  }
  Divide(heap, {next, kEndOfHeap}, pieces);
  return pieces;
}

}  // namespace tidemark::pg
