#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sql/table_name.h"
#include "store/descriptor.h"
#include "store/engine.h"

namespace tidemark::store {

inline constexpr std::string_view kDatabaseName = "tidemark";
inline constexpr Timestamp kLatest{INT64_MAX};

// The table's name without its database and schema. Refuses any database but tidemark, and any
// schema but public.
Result<std::string> LocalName(const TableName& name);
Error NoSuchTable(std::string_view name, const std::vector<DescriptorPtr>& tables);

// Finds a table's definition as of any timestamp. Keeps every version of every descriptor that the
// history still needs. For any number of threads.
class Catalog {
 public:
  Status Load(Engine& engine);

  // These give the version that is valid at a timestamp, or null if the table was not there.
  DescriptorPtr At(uint32_t table_id, Timestamp timestamp) const;
  DescriptorPtr Named(std::string_view name, Timestamp timestamp) const;
  std::vector<DescriptorPtr> Tables(Timestamp timestamp) const;
  // The first version after `timestamp`, which may be the table's drop. Null if there is none yet.
  DescriptorPtr After(uint32_t table_id, Timestamp timestamp) const;

  // Finds the first timestamp in `window` at which any table changes, and returns the versions that
  // begin then, drops included.
  std::vector<DescriptorPtr> NextChanges(Window window) const;

  // A new id for a table, its storage or a sequence. The id becomes durable with the batch of the
  // next Stage.
  uint32_t NewId();
  void Stage(const Descriptor& table, Batch& batch) const;
  // Makes `table` visible to readers. It must be durable, and be its table's next version.
  void Publish(DescriptorPtr table);

  // Forgets the versions that ended at or below `threshold`, and returns the ids that only they
  // used.
  std::vector<uint32_t> Prune(Timestamp threshold, Batch& batch);

 private:
  using History = std::vector<DescriptorPtr>;

  DescriptorPtr AtLocked(uint32_t table_id, Timestamp timestamp) const;
  // The ids of the storage and the sequences of all versions.
  std::set<uint32_t> IdsInUse() const;

  mutable std::mutex mutex_;
  std::map<uint32_t, History> tables_;
  std::map<std::string, std::set<uint32_t>, std::less<>> once_named_;
  uint32_t last_id_ = 0;
  std::multimap<Timestamp, DescriptorPtr> by_start_;
};

}  // namespace tidemark::store
