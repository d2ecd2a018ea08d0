#include "cluster/placement.h"

#include <algorithm>
#include <tuple>

namespace tidemark::cluster {
namespace {

class Planner {
 public:
  explicit Planner(const ClusterState& cluster) : cluster_(cluster) {
    for (const auto& [id, job] : cluster.jobs) {
      const uint32_t units = job.is_running ? job.shards : 1;
      for (uint32_t shard = 0; shard < units && !job.released; ++shard)
        Assign({id, shard}, HolderOf({id, shard}));
    }
    for (const auto& [unit, worker] : placement_) {
      if (worker.empty()) Assign(unit, BestFor(unit.job, cluster.jobs.at(unit.job).shards));
    }
    if (cluster.workers.empty()) return;
    size_t total = 0;
    for (const auto& [worker, load] : loads_) total += load;
    // Workers with more than their share give up units first, starting with jobs of which they run
    // several shards.
    const size_t share = (total + cluster.workers.size() - 1) / cluster.workers.size();
    Rebalance(share, 2);
    Rebalance(share, 1);
    Rebalance(0, 1);
  }

  const Placement& placement() const { return placement_; }

  std::string BestFor(int64_t job, uint32_t shards) {
    std::string best;
    const auto rank = [&](const std::string& id) {
      return std::tuple(loads_[id], siblings_[{job, id}]);
    };
    for (const auto& [id, worker] : cluster_.workers) {
      if (worker.shards >= shards && (best.empty() || rank(id) < rank(best))) best = id;
    }
    return best;
  }

 private:
  // Returns the worker that has claimed the unit. Empty if there is none, or if that worker is
  // leaving or cannot reach all the job's shards.
  std::string HolderOf(UnitId unit) const {
    const auto claim = cluster_.claims.find(unit);
    if (claim == cluster_.claims.end()) return "";
    const auto worker = cluster_.workers.find(claim->second.worker);
    const bool is_fit = worker != cluster_.workers.end() &&
                        worker->second.shards >= cluster_.jobs.at(unit.job).shards;
    return is_fit ? worker->first : "";
  }

  void Assign(UnitId unit, const std::string& worker) {
    const std::string before = std::exchange(placement_[unit], worker);
    if (!cluster_.jobs.at(unit.job).is_running) return;
    if (!before.empty()) {
      --loads_[before];
      --siblings_[{unit.job, before}];
    }
    if (worker.empty()) return;
    ++loads_[worker];
    ++siblings_[{unit.job, worker}];
  }

  // Moves units from workers with more than `load`, and with at least `siblings` of the same job.
  void Rebalance(size_t load, size_t siblings) {
    for (auto place = placement_.rbegin(); place != placement_.rend(); ++place) {
      const auto& [unit, worker] = *place;
      const ClusterState::Job& job = cluster_.jobs.at(unit.job);
      if (worker.empty() || !job.is_running || !job.is_created || job.is_scan) continue;
      if (loads_[worker] <= load || siblings_[{unit.job, worker}] < siblings) continue;
      const std::string best = BestFor(unit.job, job.shards);
      if (loads_[best] + 2 <= loads_[worker]) Assign(unit, best);
    }
  }

  const ClusterState& cluster_;
  Placement placement_;
  std::map<std::string, size_t> loads_;                         // Running units, by worker.
  std::map<std::pair<int64_t, std::string>, size_t> siblings_;  // Running units, by job and worker.
};

}  // namespace

Placement Place(const ClusterState& cluster) { return Planner(cluster).placement(); }

std::string WorkerForNewJob(const ClusterState& cluster) {
  uint32_t shards = 0;
  for (const auto& [id, worker] : cluster.workers) shards = std::max(shards, worker.shards);
  return Planner(cluster).BestFor(0, shards);
}

}  // namespace tidemark::cluster
