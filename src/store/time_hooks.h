#pragma once

#include <rocksdb/compaction_filter.h>
#include <rocksdb/table_properties.h>

#include <memory>
#include <mutex>

#include "store/format.h"

// What RocksDB calls as it writes files, to act on the timestamps in our keys. Its own
// user-defined timestamps are no use: their collection resets a surviving row's time to zero.
namespace tidemark::store {

// They record the oldest and the newest timestamp of each file.
std::shared_ptr<rocksdb::TablePropertiesCollectorFactory> MakeTimeBoundsCollectors();
bool MayHold(const rocksdb::TableProperties& file, Window window);

// They drop the versions that a newer one hides at the threshold.
class GcFilters final : public rocksdb::CompactionFilterFactory {
 public:
  void SetThreshold(Timestamp threshold);

  std::unique_ptr<rocksdb::CompactionFilter> CreateCompactionFilter(
      const rocksdb::CompactionFilter::Context& context) override;
  const char* Name() const override { return "tidemark.gc"; }

 private:
  std::mutex mutex_;
  Timestamp threshold_;
};

}  // namespace tidemark::store
