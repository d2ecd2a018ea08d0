#include "source/postgres/scan/snapshot_scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "base/contained.h"
#include "base/log.h"
#include "base/text.h"
#include "pg/copy_text.h"
#include "source/postgres/catalog/published_part.h"
#include "source/postgres/catalog/sessions.h"
#include "source/postgres/scan/piece_reader.h"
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
  TM_ASSIGN(scan->snapshot_, ReadSnapshot(scan->connections_.front()));
  TM_ASSIGN(const Rows exported, scan->connections_.front().Query("SELECT pg_export_snapshot()"));
  // Use one connection if the feed needs partial commits, which are possible only when no piece is
  // half sent, or behind a pooler, which may have no more connections.
  const size_t workers =
      config.options.needs.partial_commits || scan->connections_.front().is_pooled()
          ? 1
          : std::clamp(std::thread::hardware_concurrency(), 2U, 4U);
  while (scan->connections_.size() < std::min(workers, scan->tasks_.size())) {
    const Result<bool> added = scan->AddConnection(exported.Text(0, 0), 0s);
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
  auto begun = connection.Execute(
      "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;" +
      (snapshot.empty() ? "" : "SET TRANSACTION SNAPSHOT " + QuoteText(snapshot)) +
      (config_.options.ends_soon() ? "" : "; SET LOCAL lock_timeout = '500ms'"));
  if (!begun) {
    // The snapshot has ended with its exporter's session, for which each version of PostgreSQL has
    // its own error code.
    if (!begun.error().is_permanent() || snapshot.empty()) return begun.error();
    return Error{begun.error().cause, "create the feed again", Retry::kWithBackoff};
  }
  TM_ASSIGN(const Rows backend, connection.Query("SELECT pg_backend_pid()"));
  backends_.push_back(backend.Id(0, 0));
  connections_.push_back(std::move(connection));
  return true;
}

Status SnapshotScan::Plan() {
  Connection& connection = connections_.front();
  std::vector<Oid> oids = tables_.LeavesToScan();
  // A leaf without a key has to be sent whole or not at all, which the scanner sees to.
  std::erase_if(oids,
                [&](Oid oid) { return config_.streams() && tables_.Find(oid)->shape.key.empty(); });
  TM_ASSIGN(const Rows sizes, connection.Query("SELECT leaf, pg_relation_size(leaf) / block, block "
                                               "FROM unnest($1::oid[]) leaf, "
                                               "CAST(current_setting('block_size') AS int) block",
                                               {OidArray(oids)}));
  TM_ASSIGN(path_, PlannerPath::Read(connection));
  std::set<Oid> roots;
  for (const Oid oid : oids) roots.insert(tables_.Find(oid)->root());
  for (const auto& [root, table] : tables_.catalog().tables) {
    if (!config_.streams()) roots.insert(root);
  }
  TM_ASSIGN(auto trees, ReadTrees(connection, {roots.begin(), roots.end()}));
  oids.insert(oids.end(), roots.begin(), roots.end());
  TM_ASSIGN(definitions_,
            ReadDefinitions(connection, config_, oids, tables_.catalog().with_stored_generated));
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
    leaves_.emplace_back(*relation, table.root(), heap).pieces_left = pieces.size();
  }
  return {};
}

// DDL that overtakes a scan is an error only for a scan-only feed. A feed with a stream finds the
// DDL, and scans the table beside the stream.
Status SnapshotScan::Overtaken(std::string_view table) const {
  return config_.streams() ? Status() : Altered(table);
}

Result<std::vector<ResolvedSpan>> SnapshotScan::Run(Position at, EventWriter& out,
                                                    ScanProgress& progress) {
  uint64_t bytes = 0;
  for (Leaf& leaf : leaves_) {
    TM_ASSIGN(leaf.table, tables_.Latest(leaf.root));
    leaf.partition = tables_.PathOf(leaf.heap.oid);
    leaf.is_overtaken = !HasColumns(*leaf.table, definitions_[leaf.root].columns);
    if (leaf.is_overtaken) TM_TRY(Overtaken(leaf.relation.sql_name));
    bytes += leaf.heap.blocks * block_bytes_;
  }
  LogInfo("scanning {}", FormatBytes(bytes));
  progress.rows = 0;
  progress.bytes_done = 0;
  progress.bytes_total = bytes;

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
  progress.bytes_total = 0;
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
  for (size_t next = next_task_++; next < tasks_.size() && !is_overdue({}); next = next_task_++) {
    Task& task = tasks_[next];
    Leaf& leaf = leaves_[task.leaf];
    if (leaf.is_overtaken) continue;
    TM_ASSIGN(const bool is_unchanged, Lock(connection, leaf));
    if (!is_unchanged) {
      leaf.is_overtaken = true;
      TM_TRY(Overtaken(leaf.relation.sql_name));
      TM_TRY(connection.Execute("ROLLBACK TO unlocked"));
      continue;
    }
    const auto lock_again = [&]() -> Status {
      TM_ASSIGN(const bool is_same, Lock(connection, leaf));
      return is_same ? Status() : Altered(leaf.relation.sql_name);
    };
    Row row{.operation = Operation::kScan, .timestamp = at.clock, .table = leaf.table};
    if (config_.options.needs.log_positions) row.place.lsn = at.lsn.value;
    row.place.partition = leaf.partition;
    TM_ASSIGN(const std::string filter, ReadRowFilter(connection, config_, leaf.heap.oid));
    TM_ASSIGN(const uint64_t rows,
              PieceReader(connection, path_, leaf.relation.sql_name, row, lock_again, writer)
                  .Read(task.piece, filter));
    TM_TRY(connection.Execute("ROLLBACK TO unlocked"));
    TM_TRY(writer.Flush({.resolved = {{SpanOf(leaf.heap, task.piece), at.clock}}}));
    task.is_done = true;
    --leaf.pieces_left;
    progress.rows += rows;
    progress.bytes_done += BytesOf(task);
  }
  return {};
}

Result<bool> SnapshotScan::Lock(Connection& connection, const Leaf& leaf) const {
  auto is_same = LockLeaf(connection, path_, *leaf.table, leaf.relation,
                          definitions_.at(leaf.heap.oid).columns);
  return !is_same && connection.sqlstate() == kLockTimeout ? false : is_same;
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
