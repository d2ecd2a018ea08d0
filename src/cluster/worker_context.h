#pragma once

#include <string>

#include "cluster/cluster_cache.h"

namespace tidemark::cluster {

// What all the parts of one worker share. Must outlive those parts.
struct WorkerContext {
  WorkerContext(const Config& config, std::string own_address, SourceDatabase& own_database,
                Budgets& own_budgets, Specify own_specify)
      : address(std::move(own_address)),
        database(own_database),
        budgets(own_budgets),
        specify(std::move(own_specify)),
        compacts(config.compacts),
        codec(config.key),
        etcd(config) {}

  const std::string address;
  const Timestamp started = Timestamp::Now();
  SourceDatabase& database;
  Budgets& budgets;
  const Specify specify;
  const bool compacts;
  const ValueCodec codec;
  Etcd etcd;
  Replica replica{etcd};
  ClusterCache cache{replica, codec, specify};
};

}  // namespace tidemark::cluster
