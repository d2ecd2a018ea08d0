#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>

#include "base/timestamp.h"
#include "source/batch_writer.h"
#include "source/source.h"

namespace tidemark {

// A scan beside the stream sends its rows in slices, of at most this many rows and kBatchBytes, so
// that a live change never queues behind many of them.
inline constexpr size_t kSliceRows = 1024;

// A first scan reads in one snapshot for this long, and then goes on in pieces beside the stream.
// Its last reads may take another minute.
inline constexpr Duration kFirstSnapshotTime = std::chrono::minutes(4);

// Counts a source's events on their way to `out`, and says when a scan may add a slice. Live
// changes go first, and slices fill the room that is left. For one thread, unless only Push is
// called. `out` must outlive it.
class ScanPace final : public EventWriter {
 public:
  explicit ScanPace(EventWriter& out) : out_(out) {}

  Status Push(Event event, const std::stop_token& stop) override {
    if (event.progress.is_background) {
      live_bytes_ = 0;
      last_slice_ = MonotonicNow();
    } else {
      live_bytes_ += event.rows.size_bytes();
    }
    return out_.Push(std::move(event), stop);
  }

  // Live changes that fill the sink still leave a scan a share, or the scan would never end.
  bool has_room() const { return live_bytes_ >= 8 * kBatchBytes || !out_.is_busy(); }

  // When to ask again for room. The pause grows while the sink takes nothing.
  Instant retry_at() const {
    const Instant now = MonotonicNow();
    return now + std::clamp<Duration>((now - last_slice_) / 8, std::chrono::milliseconds(1),
                                      std::chrono::milliseconds(50));
  }

 private:
  EventWriter& out_;
  std::atomic<size_t> live_bytes_ = 0;  // Since the last slice.
  Instant last_slice_ = MonotonicNow();
};

}  // namespace tidemark
