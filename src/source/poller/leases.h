#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "row/table.h"
#include "store/catalog.h"

namespace tidemark::poller {

inline TablePath PathOf(const std::string& table) {
  return {std::string(store::kDatabaseName), "public", table};
}

// One version of a table: as the store defines it, and as a feed's rows point to it.
struct Lease {
  store::DescriptorPtr descriptor;
  TableVersion table;
};

// Gives each row the descriptor that was valid at its timestamp. The feed's hold on the history
// keeps those that it has yet to lease. A lease lasts as long as the manager, since encoders and
// sinks know a table version by its address. For any number of threads.
class LeaseManager {
 public:
  // `topics` are by table.
  LeaseManager(const store::Catalog& catalog, std::map<uint32_t, std::string> topics)
      : catalog_(catalog), topics_(std::move(topics)) {}

  const std::map<uint32_t, std::string>& topics() const { return topics_; }
  // The table exists at `timestamp`, which the feed holds.
  const Lease& At(uint32_t table_id, Timestamp timestamp);

 private:
  const store::Catalog& catalog_;
  const std::map<uint32_t, std::string> topics_;
  std::mutex mutex_;
  std::map<const store::Descriptor*, Lease> leases_;
};

}  // namespace tidemark::poller
