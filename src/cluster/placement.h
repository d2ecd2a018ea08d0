#pragma once

#include <map>
#include <string>

#include "cluster/cluster_state.h"

// Where work belongs. Each worker computes this alike, and etcd settles any race between them.
namespace tidemark::cluster {

// Each unit that needs a worker, and that worker, or nothing if none can reach its shards. A unit
// stays where it is, unless that worker runs at least two more than another.
using Placement = std::map<UnitId, std::string>;
Placement Place(const ClusterState& cluster);

// Empty if there is none.
std::string WorkerForNewJob(const ClusterState& cluster);

}  // namespace tidemark::cluster
