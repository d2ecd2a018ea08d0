#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "source/missing_tables.h"
#include "source/source.h"
#include "source/transaction.h"

namespace tidemark {

namespace store {
class Store;
}

// One feed, as its source has to know it.
struct SourceRequest {
  std::string feed_id;
  Options options;
  bool is_durable = true;
  // The rest is for a source that is to be prepared, and not just dropped.
  Targets targets;
  bool logs_warnings = false;
  TransactionSpace transaction_space;
  SpillSpace backlog_space;
  ScanProgress* scan_progress = nullptr;
  MissingTables* missing_tables = nullptr;
  Timestamp not_before;
};

// What feeds hold back at their source.
struct Retention {
  Timestamp now;  // By the source's clock.
  std::map<std::string, RetainedLog> logs_by_slot;
};

// The database that a process's feeds come from. One that has shards stands for the first of them.
// For any number of threads.
class Origin {
 public:
  // For one thread. It may keep a connection between calls, and then marks the slots in `held` as
  // those of the jobs with these ids.
  using Gauge = std::function<Result<Retention>(const std::map<std::string, int64_t>& held)>;

  virtual ~Origin() = default;

  virtual SourceClass source_class() const = 0;

  virtual uint32_t shards() const { return 1; }
  virtual Origin& Shard(uint32_t /*shard*/) { return *this; }
  // "shard 1 (host:port/database)"
  virtual std::string Label() const { return "shard 0"; }
  // The tables that match now, to be compared with another shard's.
  virtual Result<SourceSchema> Survey(const SourceRequest& /*request*/,
                                      const std::stop_token& /*stop*/) {
    return SourceSchema();
  }

  // All that stands in a new feed's way, where it can tell more than a source's first refusal.
  virtual Result<Findings> Inspect(const SourceRequest& /*request*/,
                                   const std::stop_token& /*stop*/) {
    return Findings();
  }

  // It is not yet connected.
  virtual std::unique_ptr<Source> MakeSource(const SourceRequest& request) = 0;
  // Empty if the feed reads through no slot.
  virtual std::string SlotOf(const SourceRequest& /*request*/) const { return ""; }
  // For feeds that are at rest, does what a running one does to leave its tables writable.
  virtual Status Guard(const std::vector<SourceRequest>& /*feeds*/,
                       const std::stop_token& /*stop*/) {
    return {};
  }
  virtual Gauge MakeGauge(const std::stop_token& stop) = 0;
};

inline constexpr size_t kShardsMax = 256;

// Each is a libpq URI or connection string.
std::unique_ptr<Origin> MakePostgresOrigin(std::string source,
                                           const std::vector<std::string>& more_shards = {});
// A durable feed's history is protected under its id.
std::unique_ptr<Origin> MakeStoreOrigin(store::Store& store);

}  // namespace tidemark
