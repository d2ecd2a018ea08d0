#include "store/time_hooks.h"

#include <algorithm>

namespace tidemark::store {
namespace {

constexpr const char* kOldest = "tidemark.oldest";
constexpr const char* kNewest = "tidemark.newest";

// Records the oldest and the newest timestamp of one file in the file's properties.
class TimeBounds final : public rocksdb::TablePropertiesCollector {
 public:
  rocksdb::Status AddUserKey(const rocksdb::Slice& key, const rocksdb::Slice& /*value*/,
                             rocksdb::EntryType type, rocksdb::SequenceNumber /*sequence*/,
                             uint64_t /*file_size*/) override {
    // Ignore RocksDB's deletions. The versions that they hide are below the GC threshold, and so in
    // no window.
    if (type != rocksdb::kEntryPut) return {};
    const Timestamp timestamp = TimestampOf(key.ToStringView());
    oldest_ = std::min(oldest_, timestamp);
    newest_ = std::max(newest_, timestamp);
    return {};
  }

  rocksdb::Status Finish(rocksdb::UserCollectedProperties* properties) override {
    *properties = GetReadableProperties();
    return {};
  }

  rocksdb::UserCollectedProperties GetReadableProperties() const override {
    return {{kOldest, oldest_.ToString()}, {kNewest, newest_.ToString()}};
  }
  const char* Name() const override { return "tidemark.time_bounds"; }

 private:
  Timestamp oldest_{INT64_MAX};
  Timestamp newest_;
};

class TimeBoundsFactory final : public rocksdb::TablePropertiesCollectorFactory {
 public:
  rocksdb::TablePropertiesCollector* CreateTablePropertiesCollector(Context /*context*/) override {
    return new TimeBounds();
  }
  const char* Name() const override { return "tidemark.time_bounds"; }
};

// Drops old versions during one compaction. The newest version at or below the threshold stays,
// even if it is a delete: a file outside this compaction may hold an older version, which would
// come back to life.
class GcFilter final : public rocksdb::CompactionFilter {
 public:
  explicit GcFilter(Timestamp threshold) : threshold_(threshold) {}

  bool Filter(int /*level*/, const rocksdb::Slice& key, const rocksdb::Slice& /*value*/,
              std::string* /*new_value*/, bool* /*value_changed*/) const override {
    if (TimestampOf(key.ToStringView()) > threshold_) return false;
    const std::string_view family_key(key.data(), key.size() - kTimestampBytes);
    if (family_key == kept_) return true;
    kept_ = family_key;
    return false;
  }
  const char* Name() const override { return "tidemark.gc"; }

 private:
  const Timestamp threshold_;
  mutable std::string kept_;
};

}  // namespace

std::shared_ptr<rocksdb::TablePropertiesCollectorFactory> MakeTimeBoundsCollectors() {
  return std::make_shared<TimeBoundsFactory>();
}

bool MayHold(const rocksdb::TableProperties& file, Window window) {
  const auto bound = [&](const char* name) {
    const auto found = file.user_collected_properties.find(name);
    return found == file.user_collected_properties.end() ? std::nullopt
                                                         : Timestamp::Parse(found->second);
  };
  const auto oldest = bound(kOldest);
  const auto newest = bound(kNewest);
  return !oldest || !newest || (*newest > window.after && *oldest <= window.through);
}

void GcFilters::SetThreshold(Timestamp threshold) {
  const std::lock_guard lock(mutex_);
  threshold_ = threshold;
}

std::unique_ptr<rocksdb::CompactionFilter> GcFilters::CreateCompactionFilter(
    const rocksdb::CompactionFilter::Context& /*context*/) {
  const std::lock_guard lock(mutex_);
  return std::make_unique<GcFilter>(threshold_);
}

}  // namespace tidemark::store
