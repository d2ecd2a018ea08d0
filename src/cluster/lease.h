#pragma once

#include <atomic>
#include <thread>

#include "base/wait.h"
#include "cluster/etcd.h"

namespace tidemark::cluster {

// Keeps a worker's lease in etcd alive, with threads of its own. The destructor stops the renewals,
// and does not revoke the lease.
class Lease {
 public:
  static constexpr Duration kTimeToLive = std::chrono::seconds(10);

  static Result<std::unique_ptr<Lease>> Grant(Etcd& etcd, const std::stop_token& stop);
  ~Lease() { held_.Stop(); }

  int64_t id() const { return id_; }
  // Stops when Grant's token does, or some seconds before etcd can have let the lease expire.
  std::stop_token token() const { return held_.token(); }

 private:
  Lease(Etcd& etcd, int64_t id, Instant asked, const std::stop_token& stop);

  void KeepRenewing();
  void WatchTime();

  Etcd& etcd_;
  const int64_t id_;
  std::atomic<Instant> renewed_;  // When the last successful renewal was sent.
  ChildStop held_;
  std::jthread renewer_;
  std::jthread timer_;  // A thread of its own, since a renewal may hang.
};

}  // namespace tidemark::cluster
