#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "cluster/etcd.h"

namespace tidemark::cluster {

// Keeps a local copy of all of a cluster's keys, which a thread of its own updates from etcd in
// whole transactions. For any number of threads.
class Replica {
 public:
  explicit Replica(Etcd& etcd) : etcd_(etcd) {}

  Status Start(const std::stop_token& stop);

  // Calls `reader(entries)`. The entries do not change during the call.
  template <typename Reader>
  auto Read(Reader reader) const {
    const std::lock_guard lock(mutex_);
    return reader(entries_);
  }
  Stored Find(std::string_view key) const;

  // Waits until the copy has reached `revision`, which must be that of a transaction that has put
  // one of the cluster's keys.
  Status Await(int64_t revision, const std::stop_token& stop) const;
  // Waits until the copy has all that was written before the call.
  Status Sync(const std::stop_token& stop);

  // Rises with each change, except those of records, reports and pings, which change often.
  uint64_t version() const;
  void AwaitChange(uint64_t version, Duration timeout, const std::stop_token& stop) const;

 private:
  Status Relist(const std::stop_token& stop);
  void Apply(Listing changes);
  void Follow(const std::stop_token& stop);

  Etcd& etcd_;
  mutable std::mutex mutex_;
  mutable std::condition_variable_any changed_;
  mutable std::condition_variable_any version_changed_;
  Entries entries_;
  int64_t revision_ = 0;  // After Start, only the thread `follower_` changes this.
  uint64_t version_ = 0;
  std::jthread follower_;  // Last, since the thread uses the other members.
};

}  // namespace tidemark::cluster
