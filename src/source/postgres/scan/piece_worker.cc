#include "source/postgres/scan/piece_worker.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/contained.h"
#include "base/text.h"
#include "base/units.h"
#include "source/postgres/catalog/published_part.h"
#include "source/postgres/catalog/sessions.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/scan/condition.h"
#include "source/postgres/scan/narrowing_sql.h"
#include "source/postgres/scan/piece_reader.h"

namespace tidemark::pg {
namespace {

// Keeps the rows of a piece. The spool keeps in memory what it cannot write. That is an error,
// unless the piece can be no smaller.
class PieceSpooler final : public EventWriter {
 public:
  PieceSpooler(Spool& spool, bool is_smallest) : spool_(spool), is_smallest_(is_smallest) {}

  Status Push(Event event, const std::stop_token& /*stop*/) override {
    Status appended = spool_.Append(event.rows.packed());
    if (appended || is_smallest_) return {};
    appended.error().retry = Retry::kWithBackoff;
    return appended;
  }

 private:
  Spool& spool_;
  const bool is_smallest_;
};

// A partition's own key may be only a part of its table's.
bool IsKeyedAs(const RelationInfo& leaf, const TableVersion& table) {
  const auto is_in_key = [&](const std::string& name) {
    return std::ranges::count(table.key, table.FindColumn(name).value_or(SIZE_MAX)) != 0;
  };
  return table.key.empty() || (!leaf.key.empty() && std::ranges::all_of(leaf.key, is_in_key) &&
                               (leaf.oid != table.table_id || leaf.key.size() == table.key.size()));
}

uint32_t BlockOf(std::string_view ctid) {
  return ParseNumber<uint32_t>(ctid.substr(1, ctid.find(',') - 1)).value_or(0);
}

}  // namespace

uint64_t PieceBytes(const Config& config) {
  return std::min<uint64_t>(config.options.needs.atomic_delivery ? 2 * kBatchBytes : 2 * kMiB,
                            std::max(config.scan_space.memory->limit_bytes() / 8, kBatchBytes / 2));
}

bool PieceWorker::Read(PieceRead& read) {
  const Result<bool> is_read = Contained([&] {
    return std::visit([&](const auto& request) { return Read(request, read); }, read.request);
  });
  const std::string sqlstate = connection_.sqlstate();
  if (is_read) {
    read.is_overtaken = !*is_read;
  } else {
    read.status = is_read.error();
    // A message about a value quotes it, and the value may be one that is held back.
    if (read.table->plan != nullptr && sqlstate.starts_with("22"))
      read.status.error().cause =
          fmt::format("the server fails on a value (SQLSTATE {})", sqlstate);
    read.has_unsendable_value = connection_.cannot_send_value();
    // An error that is not the server's may have left a COPY half read.
    if (sqlstate.empty()) return false;
    path_due_ = {};
  }
  if (!connection_.Execute("ROLLBACK")) return false;
  if (sqlstate != kLockTimeout) return true;
  read.status = Error{"it is locked", "", Retry::kWithBackoff};
  const auto blockers = FindBlockers(connection_, read.relations, LockNeed::kRead);
  if (blockers && !blockers->empty()) read.blocking_pid = blockers->begin()->second;
  return blockers.has_value();
}

Status PieceWorker::Begin(PieceRead& read) {
  if (MonotonicNow() >= path_due_) {
    TM_ASSIGN(path_, PlannerPath::Read(connection_));
    path_due_ = MonotonicNow() + std::chrono::minutes(1);
  }
  TM_ASSIGN(read.snapshot, ReadSnapshot(connection_,
                                        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "
                                        "SET LOCAL lock_timeout = '100ms'; SAVEPOINT unlocked;"));
  return {};
}

Result<bool> PieceWorker::Read(const ByBlocks& request, PieceRead& read) {
  const TableVersion& table = *read.table;
  const Oid oid = request.heap.oid;
  TM_TRY(Begin(read));
  TM_ASSIGN(auto trees, ReadTrees(connection_, {oid}));
  TM_ASSIGN(auto definitions,
            ReadDefinitions(connection_, config_, {table.table_id, oid}, with_stored_generated_));
  const RelationInfo& leaf = trees[oid].root;
  if (leaf.filenode != request.heap.filenode || !IsKeyedAs(leaf, table) ||
      !HasColumns(table, definitions[table.table_id].columns)) {
    return false;
  }
  const auto lock = [&] {
    return LockLeaf(connection_, path_, table, leaf, definitions[oid].columns);
  };
  TM_ASSIGN(const bool is_same, lock());
  if (!is_same) return false;
  TM_ASSIGN(const Rows heap,
            connection_.Query(
                R"(
    SET LOCAL search_path = pg_catalog;
    SELECT pg_relation_size(leaf) / block, block,
           leaf = root OR root IN (SELECT relid FROM pg_partition_ancestors(leaf))
    FROM CAST(current_setting('block_size') AS int) block, )" +
                fmt::format("CAST({} AS oid) leaf, CAST({} AS oid) root", oid, table.table_id)));
  if (!heap.Bool(0, 2)) return false;
  read.reading = {request.piece, heap.Id(0, 0)};
  read.block_bytes = heap.Int(0, 1);

  const Instant start = MonotonicNow();
  TM_ASSIGN(const std::string matches, FindMatches(request, leaf, read));
  TM_ASSIGN(const std::string published, ReadRowFilter(connection_, config_, oid));
  const auto lock_again = [&]() -> Status {
    TM_ASSIGN(const bool is_still_same, lock());
    return is_still_same ? Status() : Error{"it has just been altered", "", Retry::kWithBackoff};
  };
  PieceSpooler spooler(read.rows, request.piece.past - request.piece.first <= 1);
  BatchWriter writer(spooler, connection_.stop());
  TM_TRY(PieceReader(connection_, path_, leaf.sql_name,
                     {.operation = Operation::kScan, .table = &table}, lock_again, writer)
             .Read(read.reading.piece, matches + " AND " + published));
  TM_TRY(writer.Flush({}));
  read.reading.bytes = read.rows.size();
  read.reading.took = MonotonicNow() - start;
  return true;
}

// COPY takes no parameters, so the condition is evaluated first, and gives the rows' places. Many
// matches cut the piece short. Returns the filter for the COPY.
Result<std::string> PieceWorker::FindMatches(const ByBlocks& request, const RelationInfo& leaf,
                                             PieceRead& read) {
  constexpr int kMatchesMax = 8192;  // More than any block holds.
  if (request.condition.empty()) return std::string("true");
  TM_ASSIGN(const sql::BoundCondition condition,
            WriteConditionFor(connection_, *read.table, request.condition));
  if (!path_.prelude().empty()) TM_TRY(connection_.Execute(path_.prelude()));
  TM_ASSIGN(
      const Rows matches,
      connection_.Query(fmt::format("SELECT ctid FROM ONLY {} WHERE ctid >= '({},0)' AND ctid < "
                                    "'({},0)' AND {} AND {} ORDER BY ctid LIMIT {}",
                                    leaf.sql_name, request.piece.first, request.piece.past,
                                    path_.condition(), condition.sql, kMatchesMax),
                        condition.parameters));
  if (matches.size() == kMatchesMax)
    read.reading.piece.past = BlockOf(matches.View(kMatchesMax - 1, 0));
  std::vector<std::string> places;
  places.reserve(matches.size());
  for (int row = 0; row < matches.size(); ++row)
    places.push_back(Enclose(matches.View(row, 0), '"'));
  return fmt::format("ctid = ANY ('{{{}}}'::pg_catalog.tid[])", Join(places, ","));
}

Result<bool> PieceWorker::Read(const ByKeys& request, PieceRead& read) {
  TM_TRY(Begin(read));
  size_t count = 0;
  return ReadKeys(request.keys, {}, read, count);
}

Result<bool> PieceWorker::Read(const ByCopy& request, PieceRead& read) {
  constexpr size_t kKeysMax = 1024;
  // The keys are listed before the snapshot is taken, which keeps the snapshot short.
  TM_ASSIGN(const CopyReader::Page page,
            config_.copy_reader->ListKeys(OutputOf(*read.table), request.condition, request.after,
                                          connection_.stop()));
  TM_TRY(Begin(read));
  TM_ASSIGN(sql::BoundCondition condition,
            WriteConditionFor(connection_, *read.table, request.condition));
  TM_ASSIGN(const std::string published, ReadRowFilters(connection_, config_, read.relations));
  condition.sql += " AND " + SurelyShownSql(*read.table) + " AND " + published;
  TM_ASSIGN(const auto unmatched,
            key_reader_.FindUnmatched(*read.table, page.keys, std::move(condition)));
  if (!unmatched) return false;
  std::vector<std::string> keys;
  for (const KeyReader::Unmatched& one : *unmatched) {
    if (keys.size() < kKeysMax) keys.push_back(one.key);
  }
  std::set<size_t> absent;
  if (published != "true") {
    TM_ASSIGN(const auto unpublished, key_reader_.FindUnmatched(*read.table, keys, {published}));
    if (!unpublished) return false;
    for (const KeyReader::Unmatched& one : *unpublished) absent.insert(one.index);
  }
  size_t count = 0;
  TM_ASSIGN(const bool is_read, ReadKeys(keys, absent, read, count));
  if (is_read)
    read.next = count == unmatched->size() ? page.next : page.keys[(*unmatched)[count - 1].index];
  return is_read;
}

Result<bool> PieceWorker::ReadKeys(std::span<const std::string> keys,
                                   const std::set<size_t>& absent, PieceRead& read, size_t& count) {
  const TableVersion& table = *read.table;
  // A table that is truncated or rewritten after the snapshot would read as empty. So it must not
  // have another file now than in the snapshot, once the reads have locked it.
  const auto has_same_files = [&]() -> Result<bool> {
    TM_ASSIGN(const Rows moved,
              connection_.Query(R"(
      SELECT FROM pg_catalog.pg_class WHERE relkind = 'r'
        AND oid IN (SELECT $1::pg_catalog.oid UNION SELECT pg_catalog.unnest($2::pg_catalog.oid[]))
        AND relfilenode IS DISTINCT FROM pg_catalog.pg_relation_filenode(oid))",
                                {std::to_string(table.table_id), OidArray(read.relations)}));
    return moved.size() == 0;
  };
  bool is_whole = true;
  std::vector<Cell> deleted;
  std::string found;
  TM_ASSIGN(const bool is_read, key_reader_.Read(table, keys, [&](const KeyedRow& row) {
    const std::string& key = keys[count++];
    is_whole = !HasUnavailable(row.cells);
    deleted.assign(table.columns.size(), Cell{});
    for (auto position = table.key.begin(); const std::string_view part : SplitKey(key))
      deleted[*position++] = Cell::Text(part);
    bool exists = !row.cells.empty() && !absent.contains(count - 1);
    // A key can be equal to another that is written differently, as 1.0 is to 1.00. In the stream
    // they are two keys.
    if (exists && std::holds_alternative<ByKeys>(read.request)) {
      JoinKey(table, row.cells, found);
      exists = found == key;
    }
    read.leaves.push_back(row.leaf);
    AppendPacked({.operation = exists ? Operation::kScan : Operation::kDelete,
                  .table = &table,
                  .cells = exists ? row.cells : deleted,
                  .is_in_sink = std::holds_alternative<ByCopy>(read.request)},
                 read.rows.tail());
    return read.rows.Settle() && is_whole && read.rows.size() < 4 * PieceBytes(config_);
  }));
  if (!is_read || !is_whole) return false;
  return has_same_files();
}

}  // namespace tidemark::pg
