#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/wait.h"
#include "pg/planner_path.h"
#include "source/batch_writer.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "source/postgres/scan/piece_reader.h"
#include "source/postgres/scan/plan.h"

namespace tidemark::pg {

// A feed's first scan: reads the leaves that owe one, in one snapshot, with COPY over several
// connections. It locks a table only for one piece at a time, and small tables share a round trip.
// One thread opens the scan and calls Run, once. Run joins its worker threads before it returns.
//
// A feed with a stream can leave the rest to the Scanner. So its scan passes by a table that is
// locked or altered, and ends when its snapshot has grown old or it blocks another session.
class SnapshotScan {
 public:
  // Takes the snapshot, unless the feed can leave its scan to the Scanner and finds a table locked,
  // or no connection free.
  static Result<std::unique_ptr<SnapshotScan>> Open(const Config& config, TableSet& tables,
                                                    const std::stop_token& stop);
  const std::optional<Snapshot>& snapshot() const { return snapshot_; }

  // Yields the rows, stamped with the clock of `at`, resolves each piece, and marks the finished
  // leaves as scanned. Returns the sorted spans of the other leaves' finished pieces.
  Result<std::vector<ResolvedSpan>> Run(Position at, EventWriter& out, ScanProgress& progress);

  // May be called only before Run.
  Result<Timestamp> ServerTime() { return connections_.front().ServerTime(); }

 private:
  struct Leaf {
    RelationInfo relation;
    Oid root = 0;
    Heap heap;
    const TableVersion* table = nullptr;
    const TablePath* partition = nullptr;
    bool is_filtered = false;  // The publication has a row filter for the leaf.
    std::atomic<bool> is_overtaken = false;
    std::atomic<size_t> pieces_left = 0;
  };
  struct Task {
    size_t leaf = 0;
    Piece piece;
    bool is_done = false;
  };

  SnapshotScan(const Config& config, TableSet& tables, const std::stop_token& stop)
      : config_(config), tables_(tables), parent_stop_(stop), stop_(stop) {}
  // Returns false if no connection is free within `patience`.
  Result<bool> AddConnection(const std::string& snapshot, Duration patience);
  Status Plan();
  void GroupTasks();
  Status Work(Connection& connection, Position at, EventWriter& out, ScanProgress& progress);
  // Reads the first of `tasks`, and returns its rows' number, or nothing if DDL has overtaken it.
  // Unless the connection is still busy with them, it first sends the statements of all `tasks`.
  Result<std::optional<uint64_t>> ReadFirst(Connection& connection, std::span<const Task> tasks,
                                            Position at, BatchWriter& writer);
  PieceReader ReaderFor(Connection& connection, const Leaf& leaf, Position at,
                        BatchWriter& writer) const;
  Status Overtaken(std::string_view table) const;
  // Locks the leaf, and returns whether it is still the table that the snapshot has.
  Result<bool> Lock(Connection& connection, const Leaf& leaf) const;
  bool is_overdue(Duration grace) const { return MonotonicNow() - grace >= deadline_; }
  std::vector<ResolvedSpan> Conclude(Timestamp clock);
  Status Watch(const std::stop_token& done) const;
  uint64_t BytesOf(const Task& task) const;

  const Config& config_;
  TableSet& tables_;
  const std::stop_token parent_stop_;
  ChildStop stop_;
  Instant deadline_ = Instant::max();  // No piece is begun after this time.
  std::optional<Snapshot> snapshot_;
  std::string exported_;  // The snapshot's name, for other connections.
  std::vector<Connection> connections_;
  std::vector<Oid> backends_;  // The server's process id for each connection.
  std::deque<Leaf> leaves_;
  std::map<Oid, Definition> definitions_;  // As of the snapshot.
  PlannerPath path_;
  uint64_t block_bytes_ = 0;
  std::vector<Task> tasks_;
  std::vector<std::span<Task>> groups_;  // Each is asked for at once, and resolved at once.
  std::atomic<size_t> next_group_ = 0;
};

}  // namespace tidemark::pg
