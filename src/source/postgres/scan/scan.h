#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "base/wait.h"
#include "pg/planner_path.h"
#include "source/batch_writer.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "source/postgres/scan/plan.h"

namespace tidemark::pg {

// Reads the leaves that owe a scan, in one snapshot, with COPY over several connections. It locks a
// table only for one piece at a time. One thread opens the scan and calls Run, once. Run joins its
// worker threads before it returns.
class Scan {
 public:
  // Imports `snapshot`, or takes its own if that is empty. Skips the spans in `finished`.
  static Result<std::unique_ptr<Scan>> Open(const Config& config, const std::string& snapshot,
                                            TableSet& tables,
                                            const std::vector<ResolvedSpan>& finished,
                                            const std::stop_token& stop);

  // Yields the rows, stamped with the clock of `at`, resolves each piece, and marks the leaves as
  // scanned. Returns how many it has marked: a leaf that DDL has overtaken still owes its scan.
  // Fails, to be retried, if `observer` sees the scan block another session for seconds.
  Result<size_t> Run(Position at, Connection& observer, EventWriter& out, ScanProgress& progress);

  std::vector<Oid> Leaves() const;
  // May be called only before Run.
  Result<Timestamp> ServerTime() { return connections_.front().ServerTime(); }

 private:
  struct Leaf {
    RelationInfo relation;
    Oid root = 0;
    Heap heap;
    const TableVersion* table = nullptr;
    std::atomic<bool> is_overtaken = false;
  };
  struct Task {
    size_t leaf = 0;
    Piece piece;
  };

  Scan(const Config& config, TableSet& tables, const std::stop_token& stop)
      : config_(config), tables_(tables), stop_(stop) {}
  Status AddConnection(const std::string& snapshot);
  Status Plan(const std::vector<ResolvedSpan>& finished);
  Status Work(Connection& connection, Position at, EventWriter& out, ScanProgress& progress);
  Status Overtaken(std::string_view table) const;
  // Locks the leaf, and returns whether it is still the table that the snapshot has.
  Result<bool> Lock(Connection& connection, const Leaf& leaf) const;
  Status WatchLocks(Connection& observer, const std::stop_token& done) const;
  uint64_t BytesOf(const Task& task) const;

  const Config& config_;
  TableSet& tables_;
  ChildStop stop_;
  std::vector<Connection> connections_;
  std::vector<Oid> backends_;  // The server's process id for each connection.
  std::deque<Leaf> leaves_;
  std::map<Oid, Definition> definitions_;  // As of the snapshot.
  PlannerPath path_;
  uint64_t block_bytes_ = 0;
  std::vector<Task> tasks_;
  std::atomic<size_t> next_task_ = 0;
};

}  // namespace tidemark::pg
