#include "source/postgres/scan/snapshot_scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "base/contained.h"
#include "base/log.h"
#include "pg/query_batch.h"
#include "source/postgres/catalog/published_part.h"
#include "source/postgres/catalog/sessions.h"
#include "source/scan_pace.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

Error Altered(std::string_view table) {
  return {fmt::format("{} was altered or rewritten during its scan", table), "start the scan again",
          Retry::kWithBackoff};
}

}  // namespace

Result<std::unique_ptr<SnapshotScan>> SnapshotScan::Open(const Config& config, TableSet& tables,
                                                         const std::stop_token& stop) {
  std::unique_ptr<SnapshotScan> scan(new SnapshotScan(config, tables, stop));

  if (!config.options.ends_soon()) scan->deadline_ = MonotonicNow() + kFirstSnapshotTime;
  TM_ASSIGN(bool is_connected, scan->AddConnection("", 500ms));
  if (!is_connected && config.options.ends_soon()) {
    LogInfo("the scan waits for a connection, since other feeds' first scans have them all");
    TM_ASSIGN(is_connected, scan->AddConnection("", kForever));
  }
  if (!is_connected) return scan;
  if (const Status planned = scan->Plan(); !planned) {
    if (scan->connections_.front().sqlstate() != kLockTimeout) return planned.error();
    scan->connections_.clear();
    return scan;
  }
  // Use one connection if the feed needs partial commits, which are possible only when no piece is
  // half sent, or behind a pooler, which may have no more connections.
  const size_t workers =
      config.options.needs.partial_commits || scan->connections_.front().is_pooled()
          ? 1
          : std::clamp(std::thread::hardware_concurrency(), 2U, 4U);
  while (scan->connections_.size() < std::min(workers, scan->groups_.size())) {
    const Result<bool> added = scan->AddConnection(scan->exported_, 0s);
    if (added == true) continue;
    if (!added && added.error().stopped()) return added.error();
    LogInfo("scanning with {} connections: {}", scan->connections_.size(),
            added ? "the server and the pool have no more to spare" : added.error().cause);
    break;
  }
  return scan;
}

Result<bool> SnapshotScan::AddConnection(const std::string& snapshot, Duration patience) {
  TM_ASSIGN(auto lent, config_.pool->TryConnect(PoolUse::kSnapshot, patience, stop_.token()));
  if (!lent) return false;
  Connection& connection = *lent;
  const Result<Rows> begun =
      connection.Query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;" +
                       (snapshot.empty() ? "" : "SET TRANSACTION SNAPSHOT " + QuoteText(snapshot)) +
                       (config_.options.ends_soon() ? "" : "; SET LOCAL lock_timeout = '500ms'") +
                       "; SELECT pg_backend_pid()");
  if (!begun) {
    // The snapshot has ended with its exporter's session, for which each version of PostgreSQL has
    // its own error code.
    if (!begun.error().is_permanent() || snapshot.empty()) return begun.error();
    return Error{begun.error().cause, "create the feed again", Retry::kWithBackoff};
  }
  backends_.push_back(begun->Id(0, 0));
  connections_.push_back(std::move(connection));
  return true;
}

Status SnapshotScan::Plan() {
  Connection& connection = connections_.front();
  std::vector<Oid> oids = tables_.LeavesToScan();
  // A leaf without a key has to be sent whole or not at all, which the scanner sees to.
  std::erase_if(oids,
                [&](Oid oid) { return config_.streams() && tables_.Find(oid)->shape.key.empty(); });
  std::set<Oid> roots;
  for (const Oid oid : oids) roots.insert(tables_.Find(oid)->root());
  for (const auto& [root, table] : tables_.catalog().tables) {
    if (!config_.streams()) roots.insert(root);
  }
  std::vector<Oid> relations = oids;
  relations.insert(relations.end(), roots.begin(), roots.end());
  Snapshot snapshot;
  Rows exported;
  Rows sizes;
  std::map<Oid, TableTree> trees;
  std::set<Oid> filtered;
  QueryBatch batch(connection);
  batch.Add(snapshot, [&] { return ReadSnapshot(connection); });
  batch.Query(exported, "SELECT pg_export_snapshot()");
  batch.Query(sizes,
              "SELECT leaf, pg_relation_size(leaf) / block, block FROM unnest($1::oid[]) leaf, "
              "CAST(current_setting('block_size') AS int) block",
              {OidArray(oids)});
  batch.Add(path_, [&] { return PlannerPath::Read(connection); });
  batch.Add(trees, [&] { return ReadTrees(connection, {roots.begin(), roots.end()}); });
  batch.Add(definitions_, [&] {
    return ReadDefinitions(connection, config_, relations, tables_.catalog().with_stored_generated);
  });
  batch.Add(filtered, [&] { return FindFiltered(connection, config_, oids); });
  TM_TRY(batch.Run());
  snapshot_ = std::move(snapshot);
  exported_ = exported.Text(0, 0);

  // With no stream to follow, a partition that is newer than the feed's list would never join.
  for (const auto& [root, tree] : trees) {
    if (tree.leaves.size() != tables_.Find(root)->leaves.size())
      TM_TRY(Overtaken(tree.root.sql_name));
  }
  for (int row = 0; row < sizes.size(); ++row) {
    const Oid oid = sizes.Id(row, 0);
    const WatchedTable& table = *tables_.Find(oid);
    const WatchedLeaf& known = *std::ranges::find(table.leaves, oid, &WatchedLeaf::oid);
    const TableTree& tree = trees[table.root()];
    const auto relation = std::ranges::find(tree.leaves, oid, &RelationInfo::oid);
    if (relation == tree.leaves.end() || relation->attachment != known.attachment ||
        tree.root.key_ids != table.definition.key) {
      TM_TRY(Overtaken(table.name));
      continue;
    }
    block_bytes_ = sizes.Int(row, 2);
    const Heap heap{oid, relation->filenode, sizes.Id(row, 1), known.scan};
    const std::vector<Piece> pieces = PlanPieces(heap);
    for (const Piece piece : pieces) tasks_.push_back({leaves_.size(), piece});
    Leaf& leaf = leaves_.emplace_back(*relation, table.root(), heap);
    leaf.is_filtered = filtered.contains(oid);
    leaf.pieces_left = pieces.size();
  }
  GroupTasks();
  return {};
}

// A filter can be read only once its table is locked.
void SnapshotScan::GroupTasks() {
  constexpr size_t kTasksMax = 250;
  uint64_t bytes = 0;
  for (Task& task : tasks_) {
    bytes += BytesOf(task);
    const bool joins = !groups_.empty() && groups_.back().size() < kTasksMax && bytes <= 2 * kMiB &&
                       !leaves_[task.leaf].is_filtered &&
                       !leaves_[groups_.back().front().leaf].is_filtered &&
                       groups_.back().back().leaf != task.leaf;
    if (joins) {
      groups_.back() = {groups_.back().data(), groups_.back().size() + 1};
    } else {
      groups_.emplace_back(&task, 1);
      bytes = BytesOf(task);
    }
  }
}

// DDL that overtakes a scan is an error only for a scan-only feed. A feed with a stream finds the
// DDL, and scans the table beside the stream.
Status SnapshotScan::Overtaken(std::string_view table) const {
  return config_.streams() ? Status() : Altered(table);
}

Result<std::vector<ResolvedSpan>> SnapshotScan::Run(Position at, EventWriter& out,
                                                    ScanProgress& progress) {
  uint64_t bytes = 0;
  ScanProgress::Tables sizes;
  for (Leaf& leaf : leaves_) {
    TM_ASSIGN(leaf.table, tables_.Latest(leaf.root));
    leaf.partition = tables_.PathOf(leaf.heap.oid);
    leaf.is_overtaken = !HasColumns(*leaf.table, definitions_[leaf.root].columns);
    if (leaf.is_overtaken) TM_TRY(Overtaken(leaf.relation.sql_name));
    bytes += leaf.heap.blocks * block_bytes_;
    sizes[leaf.root].bytes_total += leaf.heap.blocks * block_bytes_;
  }
  LogInfo("scanning {}", FormatBytes(bytes));
  progress.rows = 0;
  progress.Set(std::move(sizes));

  std::vector<Status> outcomes(connections_.size() + 1);
  {
    const std::jthread watcher([&](const std::stop_token& done) {
      outcomes.back() = Contained([&] { return Watch(done); });
      if (!outcomes.back() && !done.stop_requested()) stop_.Stop();
    });
    std::vector<std::jthread> workers;
    workers.reserve(connections_.size());
    for (size_t worker = 0; worker < connections_.size(); ++worker) {
      workers.emplace_back([&, worker] {
        outcomes[worker] = Contained([&] { return Work(connections_[worker], at, out, progress); });
        if (!outcomes[worker]) stop_.Stop();
      });
    }
  }
  progress.End();
  // The pool gets the sessions back, and so need not open others.
  for (size_t worker = 0; worker < connections_.size(); ++worker) {
    if (outcomes[worker]) (void)connections_[worker].Execute("ROLLBACK");
  }
  connections_.clear();
  // A piece that is half sent is sent again, which a sink with partial commits must not see.
  const Status watched = outcomes.back();
  if (config_.streams() && !config_.options.needs.partial_commits) outcomes.pop_back();
  for (const Status& outcome : outcomes) {
    if (!outcome && !outcome.error().stopped()) return outcome.error().In("the scan failed");
  }
  if (parent_stop_.stop_requested()) return Stopped();
  if (!watched && !watched.error().stopped())
    LogInfo("the scan goes on beside the stream: {}", watched.error().cause);
  LogInfo("scanned {} rows", progress.rows.load());
  return Conclude(at.clock);
}

std::vector<ResolvedSpan> SnapshotScan::Conclude(Timestamp clock) {
  std::vector<Oid> scanned;
  for (const Leaf& leaf : leaves_) {
    if (leaf.pieces_left == 0) scanned.push_back(leaf.heap.oid);
  }
  tables_.Apply(scanned, TableEvent::kScanned);
  std::vector<ResolvedSpan> finished;
  for (const auto& [leaf, piece, is_done] : tasks_) {
    if (is_done && leaves_[leaf].pieces_left > 0)
      finished.push_back({SpanOf(leaves_[leaf].heap, piece), clock});
  }
  std::ranges::sort(finished, {}, [](const ResolvedSpan& done) { return done.span.start; });
  return finished;
}

Status SnapshotScan::Work(Connection& connection, Position at, EventWriter& out,
                          ScanProgress& progress) {
  BatchWriter writer(out, stop_.token());
  TM_TRY(connection.Execute("SAVEPOINT unlocked"));
  for (size_t next = next_group_++; next < groups_.size() && !is_overdue({});
       next = next_group_++) {
    std::vector<Task*> done;
    Progress resolved;
    uint64_t rows = 0;
    for (auto rest = groups_[next]; !rest.empty(); rest = rest.subspan(1)) {
      Task& task = rest.front();
      Leaf& leaf = leaves_[task.leaf];
      if (!connection.is_busy() && (leaf.is_overtaken || is_overdue({}))) continue;
      TM_ASSIGN(const auto count, ReadFirst(connection, rest, at, writer));
      if (!count) {
        leaf.is_overtaken = true;
        TM_TRY(Overtaken(leaf.relation.sql_name));
        continue;
      }
      rows += *count;
      done.push_back(&task);
      resolved.resolved.push_back({SpanOf(leaf.heap, task.piece), at.clock});
    }
    if (!done.empty()) TM_TRY(writer.Flush(std::move(resolved)));
    progress.rows += rows;
    for (Task* task : done) {
      task->is_done = true;
      --leaves_[task->leaf].pieces_left;
      progress.Advance(leaves_[task->leaf].root, BytesOf(*task));
    }
  }
  return {};
}

Result<std::optional<uint64_t>> SnapshotScan::ReadFirst(Connection& connection,
                                                        std::span<const Task> tasks, Position at,
                                                        BatchWriter& writer) {
  const Leaf& leaf = leaves_[tasks.front().leaf];
  const auto unless_locked = [&](const Result<bool>& is_same) {
    return !is_same && connection.sqlstate() == kLockTimeout ? false : is_same;
  };
  std::string filter = "true";
  bool is_same = true;
  if (leaf.is_filtered) {
    TM_ASSIGN(is_same, unless_locked(Lock(connection, leaf)));
    TM_ASSIGN(filter, is_same ? ReadRowFilter(connection, config_, leaf.heap.oid) : filter);
  }
  if (is_same && !connection.is_busy()) {
    std::string sql;
    for (const Task& task : tasks) {
      const Leaf& each = leaves_[task.leaf];
      sql +=
          fmt::format("{}; {}; ROLLBACK TO unlocked;", LockSql(path_, *each.table, each.relation),
                      ReaderFor(connection, each, at, writer).Sql(task.piece, filter));
    }
    TM_TRY(connection.Send(sql));
  }
  if (is_same) {
    TM_ASSIGN(is_same, unless_locked(ReadLock(connection, path_, *leaf.table, leaf.relation,
                                              definitions_.at(leaf.heap.oid).columns)));
  }

  std::optional<uint64_t> rows;
  PieceReader reader = ReaderFor(connection, leaf, at, writer);
  if (is_same && !leaf.is_overtaken) {
    TM_ASSIGN(rows, reader.ReadSent(tasks.front().piece, filter));
  } else if (connection.is_busy()) {
    TM_TRY(reader.SkipSent());
  }
  if (!connection.is_busy()) {
    TM_TRY(connection.Execute("ROLLBACK TO unlocked"));
  } else {
    TM_TRY(tasks.size() > 1 ? connection.Next() : connection.Finish());
  }
  return rows;
}

PieceReader SnapshotScan::ReaderFor(Connection& connection, const Leaf& leaf, Position at,
                                    BatchWriter& writer) const {
  Row row{.operation = Operation::kScan, .timestamp = at.clock, .table = leaf.table};
  if (config_.options.needs.log_positions) row.place.lsn = at.lsn.value;
  row.place.partition = leaf.partition;
  const auto lock_again = [this, &connection, &leaf]() -> Status {
    const Result<bool> is_same = Lock(connection, leaf);
    if (!is_same && connection.sqlstate() != kLockTimeout) return is_same.error();
    return is_same == true ? Status() : Altered(leaf.relation.sql_name);
  };
  return {connection, path_, leaf.relation.sql_name, row, lock_again, writer};
}

Result<bool> SnapshotScan::Lock(Connection& connection, const Leaf& leaf) const {
  return LockLeaf(connection, path_, *leaf.table, leaf.relation,
                  definitions_.at(leaf.heap.oid).columns);
}

// Ends the scan once it has blocked another session for seconds, or has kept its snapshot too long.
// A piece that waits for a stalled sink keeps its lock. DDL would wait for that lock, and all the
// application's queries would queue behind the DDL.
Status SnapshotScan::Watch(const std::stop_token& done) const {
  constexpr int kSecondsMax = 3;
  Connection observer = config_.pool->Attach(PoolUse::kQuery, done);
  for (int seconds = 0; Sleep(1s, done);) {
    if (is_overdue(50s))
      return Error{"its sink is too slow for one snapshot", "", Retry::kWithBackoff};
    TM_ASSIGN(const Rows waiting,
              observer.Query("SELECT pid FROM pg_locks WHERE CASE WHEN NOT granted THEN "
                             "pg_blocking_pids(pid) && $1::int[] END",
                             {OidArray(backends_)}));
    seconds = waiting.size() == 0 ? 0 : seconds + 1;
    if (seconds < kSecondsMax) continue;
    return Error{
        fmt::format("it gave way to process {}, which waits for its lock", waiting.View(0, 0)),
        "start the scan again", Retry::kWithBackoff};
  }
  return {};
}

uint64_t SnapshotScan::BytesOf(const Task& task) const {
  const uint32_t blocks = leaves_[task.leaf].heap.blocks;
  return (std::min(task.piece.past, blocks) - std::min(task.piece.first, blocks)) * block_bytes_;
}

}  // namespace tidemark::pg
