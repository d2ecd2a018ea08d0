#pragma once

#include <string>

#include "job/cluster/directory.h"

namespace tidemark::cluster {

// What all the parts of one worker share. It outlives them.
struct Site {
  Site(const Config& config, std::string own_address, Origin& own_origin, Budgets& own_budgets,
       Specify own_specify)
      : address(std::move(own_address)),
        origin(own_origin),
        budgets(own_budgets),
        specify(std::move(own_specify)),
        compacts(config.compacts),
        seal(config.key),
        etcd(config) {}

  const std::string address;
  const Timestamp started = Timestamp::Now();
  Origin& origin;
  Budgets& budgets;
  const Specify specify;
  const bool compacts;
  const Seal seal;
  Etcd etcd;
  Replica replica{etcd};
  Directory directory{replica, seal, specify};
};

}  // namespace tidemark::cluster
