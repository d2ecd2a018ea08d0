// The store's work in the background.

#include <algorithm>

#include "base/contained.h"
#include "base/log.h"
#include "base/wait.h"
#include "store/store.h"

namespace tidemark::store {
namespace {

using namespace std::chrono_literals;

// Removes the versions that no reader at or above `threshold` can see. Compactions drop most of
// those for free, but may never reach a quiet range, and have to keep a delete.
Status Sweep(Engine& engine, const Span& span, Timestamp threshold, const std::stop_token& stop) {
  Batch batch(engine);
  Cursor cursor(engine, span);
  std::string family_key;
  for (cursor.Seek(span.start); cursor.valid();) {
    if (stop.stop_requested()) return Stopped();
    if (cursor->timestamp > threshold) {
      cursor.SkipTo(threshold);
      continue;
    }
    family_key = cursor->family_key();
    const Timestamp newest = cursor->timestamp;
    const bool is_deleted = cursor->change() == Change::kDelete;
    for (cursor.Next(); cursor.valid() && cursor->family_key() == family_key; cursor.Next()) {
      batch.Delete(family_key, cursor->timestamp);
      if (batch.size_bytes() > kMiB) TM_TRY(batch.Write(true));
    }
    // Remove a delete last, and only once all the versions that it hides are gone, durably or in
    // this batch.
    if (!cursor.valid()) TM_TRY(cursor.status());
    if (is_deleted) batch.Delete(family_key, newest);
    if (batch.size_bytes() > kMiB) TM_TRY(batch.Write(false));
  }
  TM_TRY(cursor.status());
  return batch.Write(false);
}

}  // namespace

void Store::MaintenanceLoop(const std::stop_token& stop) {
  const Duration usual = std::clamp<Duration>(options_.retention / 4, 10ms, 1s);
  for (Duration pause = usual; Sleep(pause, stop);) {
    const Status done = Contained([&] { return Maintain(stop); });
    if (!done && !done.error().stopped()) LogWarning(done.error().In("cannot tidy the store"));
    pause = done ? usual : 1min;
  }
}

Status Store::Maintain(const std::stop_token& stop) {
  for (const DescriptorPtr& table : catalog_.Tables(kLatest)) {
    for (const Range& range : ranges_.Cut(table->span())) {
      if (range.bytes > options_.range_bytes) TM_TRY(SplitRange(range, *table, stop));
    }
  }
  return CollectGarbage(stop);
}

// Measures the range, and cuts it into parts of half the limit.
Status Store::SplitRange(const Range& range, const Descriptor& table, const std::stop_token& stop) {
  const size_t part_bytes = options_.range_bytes / 2;
  std::vector<Split> splits;
  std::vector<Cell> cells(table.columns.size());
  std::string row;
  size_t bytes = 0;
  Cursor cursor(*engine_, range.span);
  for (cursor.Seek(range.span.start); cursor.valid(); cursor.Next()) {
    if (stop.stop_requested()) return Stopped();
    if (cursor->row != row && bytes >= part_bytes && cursor->family == 0) {
      table.DecodeKey(cursor->cells(), cells);
      splits.push_back({std::string(cursor->row), table.DescribeKey(cells)});
      bytes = 0;
    }
    row = cursor->row;
    bytes += row.size() + cursor->value.size();
  }
  TM_TRY(cursor.status());

  Batch batch(*engine_);
  for (const Split& split : splits) RangeMap::Stage(split, batch);
  TM_TRY(batch.Write(false));
  // Record at most `part_bytes` for each part. Otherwise a range with one large row, which cannot
  // be split, would be measured again and again.
  std::string start = range.span.start;
  for (const Split& split : splits) {
    ranges_.Add(split);
    ranges_.SetBytes(std::exchange(start, split.key), part_bytes);
  }
  ranges_.SetBytes(start, std::min(bytes, part_bytes));
  return {};
}

Status Store::CollectGarbage(const std::stop_token& stop) {
  TM_ASSIGN(const auto threshold,
            timeline_->RaiseThreshold(options_.retention, options_.retention / 4));
  if (!threshold) return {};
  Batch batch(*engine_);
  for (const uint32_t id : catalog_.Prune(*threshold, batch)) {
    batch.DeleteSpan(PrefixSpan(StoragePrefix(id)));
    ranges_.Forget(id, batch);
    sequences_.Forget(id, batch);
  }
  TM_TRY(batch.Write(false));
  for (const Range& range : ranges_.All()) {
    if (range.newest_write > swept_) TM_TRY(Sweep(*engine_, range.span, *threshold, stop));
  }
  swept_ = *threshold;
  return {};
}

}  // namespace tidemark::store
