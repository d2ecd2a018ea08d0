#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "cluster/etcd.h"
#include "cluster/values.h"

namespace tidemark::cluster {

// The cluster's workers, jobs, claims and requests at one revision of etcd.
struct ClusterState {
  struct Worker : WorkerInfo {
    int64_t joined = 0;  // The revision that created the worker's key.
  };
  struct Job : Summary {
    int64_t revision = 0;
  };
  struct Claim {
    std::string worker;
    int64_t fencing_token = 0;
  };

  std::map<std::string, Worker> workers;
  std::map<int64_t, Job> jobs;
  std::map<UnitId, Claim> claims;
  Entries requests;

  static ClusterState Of(const Entries& entries);
};

}  // namespace tidemark::cluster
