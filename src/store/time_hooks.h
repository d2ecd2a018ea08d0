#pragma once

#include <rocksdb/compaction_filter.h>
#include <rocksdb/table_properties.h>

#include <memory>
#include <mutex>

#include "store/format.h"

// Hooks that RocksDB calls as it writes files, to act on the timestamps in our keys. RocksDB's own
// user-defined timestamps are no use here: collecting them resets a surviving row's time to zero.
namespace tidemark::store {

// The collectors record the oldest and the newest timestamp of each file, which MayHold reads.
std::shared_ptr<rocksdb::TablePropertiesCollectorFactory> MakeTimeBoundsCollectors();
bool MayHold(const rocksdb::TableProperties& file, Window window);

// Makes the compaction filters that drop each version that a newer one hides at the GC threshold.
// For any number of threads.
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
