#include "source/scan_progress.h"

#include <algorithm>
#include <utility>

namespace tidemark {

void ScanProgress::Set(Tables tables, uint64_t finished_bytes) {
  // The extra byte keeps the share below one until the scan has ended.
  ScanExtent sum{finished_bytes, finished_bytes + 1};
  for (auto& [table, extent] : tables) {
    extent.bytes_done = std::min(extent.bytes_done, extent.bytes_total);
    sum += extent;
  }
  const std::lock_guard lock(mutex_);
  extent_ = sum;
  tables_ = std::move(tables);
}

void ScanProgress::Advance(uint32_t table, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto found = tables_.find(table);
  if (found == tables_.end() || !extent_) return;
  ScanExtent& own = found->second;
  const ScanExtent step{std::min(bytes, own.bytes_total - own.bytes_done)};
  *extent_ += step;
  own += step;
  if (own.bytes_done == own.bytes_total) tables_.erase(found);
}

bool ScanProgress::End() {
  const std::lock_guard lock(mutex_);
  tables_.clear();
  return std::exchange(extent_, std::nullopt).has_value();
}

std::optional<ScanExtent> ScanProgress::extent() const {
  const std::lock_guard lock(mutex_);
  return extent_;
}

ScanProgress::Tables ScanProgress::tables() const {
  const std::lock_guard lock(mutex_);
  return tables_;
}

}  // namespace tidemark
