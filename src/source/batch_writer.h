#pragma once

#include <utility>

#include "base/units.h"
#include "source/source.h"

namespace tidemark {

// Large enough to make the cost of a hand-over small, and small enough to stay in the cache.
inline constexpr size_t kBatchBytes = 240 * kKiB;
// A batch is smaller only if its source had no more rows at hand.
inline constexpr size_t kFullBatchBytes = kBatchBytes * 3 / 4;

// Gathers rows into events of about kBatchBytes, and pushes them to `out`, which must outlive the
// writer. For one thread. Rows that are not flushed are lost with the writer.
class BatchWriter {
 public:
  BatchWriter(EventWriter& out, std::stop_token stop) : out_(out), stop_(std::move(stop)) {}

  Status Append(const Row& row) {
    rows_.Append(row);
    return rows_.size_bytes() < kBatchBytes ? Status() : Flush({.is_partial = true});
  }

  // Pushes the gathered rows with `progress`, which holds once every row so far is delivered.
  Status Flush(Progress progress) {
    return out_.Push({std::exchange(rows_, {}), std::move(progress)}, stop_);
  }

 private:
  EventWriter& out_;
  std::stop_token stop_;
  RowBatch rows_;
};

}  // namespace tidemark
