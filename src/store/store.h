#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "base/monitor.h"
#include "store/committer.h"
#include "store/sequences.h"

namespace tidemark::store {

struct StoreOptions {
  Duration retention = std::chrono::hours(4);
  size_t range_bytes = 64 * kMiB;
  size_t sql_memory_bytes = 2048 * kMiB;  // For all transactions together. Each may take half.
  size_t recent_bytes = 32 * kMiB;
  std::function<Timestamp()> wall_clock = Timestamp::Now;
  // The newest timestamp that any feed has read. Open refuses a store that ends before it.
  Timestamp read_through;
  bool maintains_itself = true;  // If false, the owner calls Maintain.
};

// The embedded database: the tables of one directory, with every version of their rows.
// Transactions and the poller use the store's parts from any thread, and must end before the store
// is destroyed.
class Store {
 public:
  static Result<std::unique_ptr<Store>> Open(const std::string& path, StoreOptions options = {});

  // Splits the ranges that have grown too large, and collects old versions. For one thread.
  Status Maintain(const std::stop_token& stop);

  Engine& engine() { return *engine_; }
  Timeline& timeline() { return *timeline_; }
  Catalog& catalog() { return catalog_; }
  RangeMap& ranges() { return ranges_; }
  RecentWrites& recent() { return recent_; }
  Sequences& sequences() { return sequences_; }
  Committer& committer() { return committer_; }
  Monitor& sql_memory() { return sql_memory_; }

 private:
  Store(StoreOptions options, std::unique_ptr<Engine> engine, std::unique_ptr<Timeline> timeline);

  // These are in maintenance.cc.
  void MaintenanceLoop(const std::stop_token& stop);
  Status SplitRange(const Range& range, const Descriptor& table, const std::stop_token& stop);
  Status CollectGarbage(const std::stop_token& stop);

  const StoreOptions options_;
  const std::unique_ptr<Engine> engine_;
  const std::unique_ptr<Timeline> timeline_;
  Catalog catalog_;
  RangeMap ranges_;
  RecentWrites recent_;
  Sequences sequences_{*engine_};
  Committer committer_{*engine_, *timeline_, catalog_, ranges_, recent_};
  Monitor sql_memory_;
  Timestamp swept_;  // The threshold of the last whole sweep.
  std::jthread maintainer_;
};

}  // namespace tidemark::store
