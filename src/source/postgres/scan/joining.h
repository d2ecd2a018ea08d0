#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "source/postgres/capture/heartbeat.h"
#include "source/postgres/catalog/sessions.h"
#include "source/postgres/catalog/table_set.h"
#include "source/table_status.h"

namespace tidemark::pg {

// Finds the place in the stream from which it has every change of a new leaf, and so where the
// leaf's first scan can begin. The stream lacks what a transaction wrote before the leaf was
// published. So the leaf's own writers of that time are waited for, and then a marker.
//
// For one thread. The constructor's references must outlive it.
class JoiningLeaves {
 public:
  JoiningLeaves(Connection& connection, TableSet& tables, Heartbeat& heartbeat)
      : connection_(connection), tables_(tables), heartbeat_(heartbeat) {}

  // Call this right after a check of the catalog has found nothing new. `snapshot` is from that
  // time, and `troubled` are the tables that the check could not judge.
  Status Look(const Snapshot& snapshot, const std::map<Oid, TableTrouble>& troubled);
  // Begins the scans whose marker the stream has passed, and returns whether there were any. The
  // caller must save that before it sends another row.
  bool Begin(uint64_t last_heartbeat) {
    return next_marker_ <= last_heartbeat && BeginPassed(last_heartbeat);
  }
  bool is_idle() const { return waits_.empty(); }
  std::vector<TableTrouble> Troubles() const;

 private:
  // A leaf, its scan's number and its membership.
  using Id = std::tuple<Oid, uint32_t, Oid>;

  struct Wait {
    Instant since;
    std::vector<Writer> writers;
    uint64_t marker = UINT64_MAX;  // Set once no writer is left.
  };

  bool BeginPassed(uint64_t last_heartbeat);

  Connection& connection_;
  TableSet& tables_;
  Heartbeat& heartbeat_;
  std::map<Id, Wait> waits_;
  uint64_t next_marker_ = UINT64_MAX;
};

}  // namespace tidemark::pg
