#include "source/postgres/capture/bulk_plan.h"

#include <algorithm>
#include <utility>

namespace tidemark::pg {
namespace {

// For each chunk the server rereads the log from the slot's restart point, so chunks are large. It
// keeps a chunk's messages in a temporary file, and this is half of what that file may hold.
constexpr uint64_t kChunkMax = 256 * kMiB;
constexpr uint64_t kFileBytesPerMessage = 32;  // Beside the message's own.
// No row comes until its chunk is decoded, so the first range starts with small ones.
constexpr uint64_t kFirstChunk = 8 * kMiB;
constexpr uint64_t kLogPerMessageMax = 4 * kKiB;

// The server ends a chunk with the first record that reaches its end, and starts the next with the
// first record that starts there. A position in a page's header would give both the same record.
// Pages have 1KB to 64KB.
Lsn ClearOfHeaders(uint64_t position) { return {position / (64 * kKiB) * (64 * kKiB) + 512}; }

}  // namespace

Pace& Pace::operator+=(const Pace& other) {
  log_bytes += other.log_bytes;
  messages += other.messages;
  message_bytes += other.message_bytes;
  time += other.time;
  return *this;
}

bool Pace::is_dense() const {
  return log_bytes <= std::max(messages * kLogPerMessageMax, message_bytes);
}

bool Pace::IsSlowerThan(const Pace& other, size_t count) const {
  const auto is_slower_in = [&](uint64_t Pace::* bytes) {
    return static_cast<double>(this->*bytes * count) * static_cast<double>(other.time.count()) <
           static_cast<double>(other.*bytes) * static_cast<double>(time.count());
  };
  return is_slower_in(&Pace::log_bytes) && is_slower_in(&Pace::message_bytes);
}

BulkPlan::Range BulkPlan::Next(Lsn flushed, size_t workers) {
  Range range{next_};
  const uint64_t left = std::max(flushed, next_).value - next_.value;
  if (left_in_round_ == 0 && left < kBacklogMin / 2) return range;
  if (left == 0) return range;
  if (left_in_round_ == 0) left_in_round_ = workers;
  const uint64_t size = std::min(std::max(left / left_in_round_--, kFirstChunk), size_max_);
  if (std::exchange(is_first_, false)) {
    for (uint64_t end = kFirstChunk; end * 2 <= std::min(size, left); end *= 4)
      range.ends.push_back(ClearOfHeaders(next_.value + end));
  }
  range.ends.push_back(Take(size, flushed));
  if (next_ == flushed) left_in_round_ = 0;
  return range;
}

BulkPlan::Range BulkPlan::NextOfTail(Lsn flushed) {
  Range range{next_};
  if (flushed > next_) range.ends.push_back(Take(size_max_, flushed));
  return range;
}

// Past `flushed`, a chunk would end early, and the next range would skip what commits in between.
Lsn BulkPlan::Take(uint64_t size, Lsn flushed) {
  const uint64_t end = next_.value + size;
  return next_ = end >= flushed.value ? flushed : std::min(ClearOfHeaders(end), flushed);
}

// Values that the log has compressed come out many times as large.
void BulkPlan::Note(const Pace& chunk) {
  const auto file_bytes =
      static_cast<double>(chunk.message_bytes + chunk.messages * kFileBytesPerMessage);
  const double expansion = file_bytes / static_cast<double>(std::max<uint64_t>(chunk.log_bytes, 1));
  size_max_ = std::max(static_cast<uint64_t>(kChunkMax / std::max(expansion, 1.0)), kMiB);
}

}  // namespace tidemark::pg
