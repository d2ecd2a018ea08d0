#include "source/postgres/scan/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "source/postgres/state.h"

namespace tidemark::pg {
namespace {

std::string KeyPrefix(const Heap& heap) {
  return fmt::format("{}{}/{}/{}/", NodeSpan().start, heap.oid, heap.filenode, heap.scan);
}

}  // namespace

Span SpanOf(const Heap& heap, Piece piece) {
  return {fmt::format("{}{:08x}", KeyPrefix(heap), piece.first),
          fmt::format("{}{:08x}", KeyPrefix(heap), piece.past)};
}

// A piece has 1 to 32 MB: little to redo after a crash, and enough to be worth a query.
std::vector<Piece> PlanPieces(const Heap& heap) {
  const uint32_t step = std::clamp(heap.blocks / 64, 128U, 4096U);
  std::vector<Piece> pieces;
  for (uint32_t first = 0; first != kEndOfHeap; first = pieces.back().past)
    pieces.push_back({first, uint64_t{first} + step >= heap.blocks ? kEndOfHeap : first + step});
  return pieces;
}

BlockCursor::BlockCursor(const Heap& heap, uint32_t first,
                         const std::vector<ResolvedSpan>& finished, bool is_selective,
                         uint64_t piece_bytes)
    : heap_(heap),
      is_selective_(is_selective),
      piece_bytes_(piece_bytes),
      sent_(first),
      asked_(first) {
  const std::string prefix = KeyPrefix(heap);
  const auto start_of = [](const ResolvedSpan& done) -> const std::string& {
    return done.span.start;
  };
  for (auto done = std::ranges::lower_bound(finished, prefix, {}, start_of); done != finished.end();
       ++done) {
    std::string_view start = done->span.start;
    std::string_view end = done->span.end;
    if (!ConsumePrefix(start, prefix) || !ConsumePrefix(end, prefix)) break;
    const auto from = ParseNumber<uint32_t>(start, 16);
    const auto past = ParseNumber<uint32_t>(end, 16);
    if (from && past) finished_.push_back({*from, *past});
  }
}

Piece BlockCursor::GapFrom(uint32_t block) const {
  for (const Piece& done : finished_) {
    if (done.first > block) return {block, done.first};
    block = std::max(block, done.past);
  }
  return {block, kEndOfHeap};
}

std::optional<Piece> BlockCursor::Next() {
  const Piece gap = GapFrom(asked_);
  if (awaits_reading_ || (blocks_ && gap.first >= *blocks_ && asked_ != sent_)) return std::nullopt;
  awaits_reading_ = is_selective_ || !blocks_;
  asked_ = gap.first + std::min(step_, gap.past - gap.first);
  return Piece{gap.first, asked_};
}

void BlockCursor::NoteRead(const Reading& reading) {
  constexpr Duration kTimeMax = std::chrono::milliseconds(250);
  if (std::exchange(awaits_reading_, false)) asked_ = reading.piece.past;
  if (!blocks_) blocks_ = reading.blocks;
  const double growth =
      std::min({4.0, static_cast<double>(piece_bytes_) / static_cast<double>(reading.bytes + 1),
                std::chrono::duration<double>(kTimeMax) / (reading.took + Duration(1))});
  // A selective read may take as long for any piece, if an index serves it.
  quickest_ = std::min(quickest_, reading.took);
  const bool may_grow =
      is_selective_ && reading.bytes < piece_bytes_ && reading.took < 2 * quickest_;
  const double least = may_grow ? 1.25 : 0;
  step_ = static_cast<uint32_t>(
      std::clamp(std::max(growth, least) * (reading.piece.past - reading.piece.first) + 1, 1.0,
                 is_selective_ ? 1e9 : 4096.0));
}

bool BlockCursor::NoteSent(Piece piece) {
  sent_ = piece.past;
  return GapFrom(sent_).first >= blocks_.value_or(kEndOfHeap);
}

void BlockCursor::Rewind(bool shrinks) {
  asked_ = sent_;
  awaits_reading_ = false;
  if (shrinks) step_ = 1;
}

uint32_t BlockCursor::CountLeft() const {
  const uint32_t end = blocks_.value_or(0);
  uint32_t left = 0;
  for (Piece gap = GapFrom(sent_); gap.first < end; gap = GapFrom(gap.past))
    left += std::min(gap.past, end) - gap.first;
  return left;
}

}  // namespace tidemark::pg
