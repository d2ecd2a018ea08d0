#pragma once

#include <list>
#include <map>
#include <memory>
#include <set>

#include "cluster/lease.h"
#include "cluster/placement.h"
#include "cluster/unit.h"
#include "job/watchdog.h"

namespace tidemark::cluster {

// Does a worker's work for as long as one lease lasts: takes the units that are placed on the
// worker, gives up the others, carries out requests, and reports. For one thread.
class WorkerSession {
 public:
  // After `stop` the session hands on its units, for which `lease` must last a little longer.
  WorkerSession(WorkerContext& context, const Lease& lease, const std::stop_token& stop);
  ~WorkerSession() { working_.Stop(); }

  Status Join();
  // Returns once all units are handed on, or the lease is lost.
  void Run();

 private:
  // A request that is being carried out, or whose answer is still to be sent.
  struct PendingRequest {
    PendingRequest(std::string own_key, int64_t own_created)
        : key(std::move(own_key)), created(own_created) {}
    ~PendingRequest() { stop.request_stop(); }

    const std::string key;
    const int64_t created;
    std::shared_ptr<Unit> unit;
    Answer answer;
    std::stop_source stop;
    std::atomic<bool> is_done = false;
    std::jthread thread;  // Last, since the thread uses the other members.
  };

  Status Step();
  Status Leave();
  bool ShouldStop(UnitId id, const Unit& unit) const;
  Status GiveUpUnits();
  Status TakeUnits();
  Result<std::shared_ptr<Unit>> Claim(UnitId id, std::vector<Guard> guards,
                                      std::vector<Change> changes);

  void TakeRequests();
  Status Begin(const Stored& stored, PendingRequest& pending);
  Result<int64_t> CreateJob(const std::string& statement);
  Status SendAnswers();
  Status SendReport();
  Status Compact();
  JobsById OwnJobs();

  WorkerContext& context_;
  const Lease& lease_;
  const std::string id_;
  ChildStop working_;  // Stops with the constructor's `stop`, and with the lease.
  bool has_left_ = false;

  std::shared_ptr<const ClusterState> cluster_;
  Placement placement_;
  std::string report_;
  int64_t report_revision_ = 0;
  Instant report_due_;
  Instant compaction_due_;
  std::set<std::string> seen_requests_;

  std::map<UnitId, std::shared_ptr<Unit>> units_;
  std::list<PendingRequest> pending_;
  std::mutex mutex_;
  JobsById jobs_;                     // What the watchdog watches. Guarded by `mutex_`.
  std::optional<Watchdog> watchdog_;  // Last, since the watchdog uses the other members.
};

}  // namespace tidemark::cluster
