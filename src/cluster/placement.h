#pragma once

#include <map>
#include <string>

#include "cluster/cluster_state.h"

// Decides which worker runs each unit. Every worker computes the same placement, and etcd settles
// any race between them.
namespace tidemark::cluster {

// Maps each unit that needs a worker to that worker's id, which is empty if no worker can reach the
// job's shards. A unit stays where it is, unless its worker runs at least two units more than
// another.
using Placement = std::map<UnitId, std::string>;
Placement Place(const ClusterState& cluster);

// Returns the id of the worker that should create a new job. Empty if there is no worker.
std::string WorkerForNewJob(const ClusterState& cluster);

}  // namespace tidemark::cluster
