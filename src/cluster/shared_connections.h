#pragma once

#include "cluster/worker_context.h"
#include "job/connections.h"

namespace tidemark::cluster {

// Keeps a cluster's external connections in one key of etcd. `context` must outlive it.
class SharedConnections final : public ConnectionStore {
 public:
  explicit SharedConnections(WorkerContext& context) : context_(context) {}

  Result<Connections> Read() override;
  Status Sync(const std::stop_token& stop) override { return context_.replica.Sync(stop); }
  Status Update(const Change& change, const std::stop_token& stop) override;

 private:
  Result<Connections> Decode(const Stored& stored) const;

  WorkerContext& context_;
};

}  // namespace tidemark::cluster
