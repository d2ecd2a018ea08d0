#include "source/postgres/scan/scanner.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/log.h"
#include "base/units.h"
#include "row/spooled_row.h"
#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

constexpr size_t kOpenPiecesMax = 6;
constexpr size_t kOpenPiecesOfOneScan = 4;
// A piece that is read wakes the stream with its marker. One that fails is found by polling.
constexpr Duration kPiecePollInterval = 20ms;
// A piece without a key is a whole leaf, which must not be read again and again in vain.
constexpr Duration kPausePerLostMiB = 100ms;
// A scan that fails this often in a row is in trouble, even if nothing is known to be wrong.
constexpr int kQuietFailures = 8;

}  // namespace

Scanner::Scanner(const Parts& parts, std::map<Oid, ScanPlace> places,
                 std::vector<ResolvedSpan> finished)
    : parts_(parts),
      places_(std::move(places)),
      finished_(std::move(finished)),
      scanned_at_(parts.reader.clock().Next()),
      pool_(parts.config, parts.tables.catalog().with_stored_generated,
            [&heartbeat = parts.heartbeat] { return heartbeat.Mark(); }) {}

Status Scanner::Advance() {
  if (tables_generation_ != parts_.tables.generation() ||
      owed_generation_ != parts_.owed.generation())
    TM_TRY(Update());
  if (tasks_.empty()) return {};
  due_ = Instant::max();
  for (bool has_sent = true; has_sent;) {
    TM_ASSIGN(has_sent, SendNext());
  }
  TM_TRY(RequestPieces());
  if (!open_.empty()) due_ = std::min(due_, MonotonicNow() + kPiecePollInterval);
  if (open_.size() < kOpenPiecesMax) due_ = std::min(due_, request_due_);
  return ShowProgress();
}

Status Scanner::Update() {
  TableSet& tables = parts_.tables;
  TM_TRY(TurnKeysIntoScans());
  std::vector<uint32_t> orphans;
  for (const auto& [number, rescan] : tables.catalog().rescans) {
    if (!tables.catalog().tables.contains(rescan.root)) orphans.push_back(number);
  }
  for (const uint32_t number : orphans) tables.RemoveRescan(number);
  RemoveUnwanted();

  const bool was_idle = tasks_.empty();
  for (const auto& [leaf, place] : places_) {
    const WatchedTable* table = tables.Find(leaf);
    if (place.block > 0 && table != nullptr && table->shape.key.empty()) half_sent_.insert(leaf);
  }
  for (const Oid leaf : std::set(half_sent_)) {
    if (tasks_.contains({ScanId::Kind::kLeaf, leaf})) continue;
    half_sent_.erase(leaf);
    places_.try_emplace(leaf);
    const WatchedTable* table = tables.Find(leaf);
    if (table == nullptr || table->has_gap()) continue;
    LogInfo("the scan of {} was cut short, and it has no key, so it starts over", table->name);
    tables.OweScan(table->root());
  }
  for (const Oid leaf : tables.LeavesToScan()) AddLeafTask(leaf);
  for (const auto& [number, rescan] : tables.catalog().rescans) {
    Task& task = tasks_[{ScanId::Kind::kRescan, number}];
    if (task.scan != nullptr) continue;
    task = {rescan.root, MakeRescan(parts_.config, tables, number)};
    parts_.merger.Void(task.root);
  }
  for (const Oid root : parts_.owed.Tables()) {
    Task& task = tasks_[{ScanId::Kind::kKeys, root}];
    if (task.scan == nullptr) task = {root, MakeKeyScan(parts_.owed, tables, root)};
  }
  SourceState stale;
  for (const auto& [leaf, place] : std::exchange(places_, {})) {
    if (!tasks_.contains({ScanId::Kind::kLeaf, leaf})) PutScanPlace({.leaf = leaf}, stale);
  }
  if (was_idle) parts_.config.scan_progress->rows = 0;
  tables_generation_ = tables.generation();
  owed_generation_ = parts_.owed.generation();
  request_due_ = progress_due_ = {};
  if (!stale.empty()) TM_TRY(parts_.reader.Announce({.state = std::move(stale)}));
  return ShowProgress();
}

// The leaves of a table without a key take turns, since each voids the table's open pieces.
void Scanner::AddLeafTask(Oid leaf) {
  const WatchedTable& table = *parts_.tables.Find(leaf);
  const ScanId id{ScanId::Kind::kLeaf, leaf};
  const auto is_of_table = [&](const auto& entry) { return entry.second.root == table.root(); };
  if (tasks_.contains(id) || (table.shape.key.empty() && std::ranges::any_of(tasks_, is_of_table)))
    return;
  tasks_[id] = {table.root(),
                MakeLeafScan(parts_.config, parts_.tables, leaf, places_[leaf], finished_)};
  // A change that was noted before the scan began may not stand for a row in its new shape.
  parts_.merger.Void(table.root());
}

// Forgets the owed keys of a table that has left or starts over, and replaces those of a table that
// has too many with a scan.
Status Scanner::TurnKeysIntoScans() {
  const auto is_replaced = [this](Oid root) {
    const auto table = parts_.tables.catalog().tables.find(root);
    return table == parts_.tables.catalog().tables.end() || table->second.has_gap() ||
           table->second.skips_all_leaves();
  };
  const auto ends = [&](Oid root) { return is_replaced(root) || parts_.owed.HasTooMany(root); };
  if (std::ranges::none_of(parts_.owed.Tables(), ends)) return {};
  // The keys must leave the checkpoint in the same event in which the scan enters it.
  TM_TRY(parts_.reader.Drain());
  for (const Oid root : parts_.owed.Tables()) {
    if (!ends(root)) continue;
    if (!is_replaced(root)) {
      LogInfo("many rows of {} were sent without a large value, so it is scanned again",
              parts_.tables.Find(root)->name);
      parts_.tables.OweScan(root);
    }
    parts_.owed.RemoveTable(root);
  }
  return parts_.reader.Announce({.save_now = true});
}

void Scanner::RemoveUnwanted() {
  std::set<Oid> roots;
  std::erase_if(tasks_, [&](const auto& entry) {
    const auto& [id, task] = entry;
    if (task.scan->is_wanted()) return false;
    ClosePieces(id);
    roots.insert(task.root);
    finished_bytes_[task.root] += task.scan->extent().bytes_total;
    if (id.kind == ScanId::Kind::kLeaf) places_.try_emplace(id.number);
    // A heartbeat brings the resolved timestamp that has waited for the scan.
    if (task.scan->is_owed()) parts_.heartbeat.Hasten();
    return true;
  });
  if (roots.empty()) return;
  for (const auto& [id, task] : tasks_) roots.erase(task.root);
  for (const Oid root : roots) parts_.merger.Void(root);
  request_due_ = progress_due_ = {};
}

void Scanner::ClosePieces(ScanId id) {
  open_.remove_if([&](const OpenPiece& piece) {
    if (piece.id == id) parts_.merger.Close(piece.ticket);
    return piece.id == id;
  });
  if (id.kind == ScanId::Kind::kLeaf) parts_.reader.held().Close(id.number);
  request_due_ = {};
}

Status Scanner::RequestPieces() {
  const Instant now = MonotonicNow();
  if (now < request_due_ || open_.size() >= kOpenPiecesMax) return {};
  request_due_ = Instant::max();
  bool has_ended_scan = false;
  auto turn = tasks_.upper_bound(last_turn_);
  for (size_t idle = 0; idle < tasks_.size() && open_.size() < kOpenPiecesMax; ++idle, ++turn) {
    if (turn == tasks_.end()) turn = tasks_.begin();
    auto& [id, task] = *turn;
    if (now < task.retry_at) request_due_ = std::min(request_due_, task.retry_at);
    const size_t count = std::ranges::count(open_, id, &OpenPiece::id);
    if (now < task.retry_at || count >= (task.failures > 0 ? 1 : kOpenPiecesOfOneScan)) continue;
    std::optional<PieceRequest> request = task.scan->is_wanted() ? task.scan->Next() : std::nullopt;
    has_ended_scan |= !task.scan->is_wanted();
    if (!request) continue;
    TM_ASSIGN(const TableVersion* table, parts_.tables.Latest(task.root));
    const auto read =
        std::make_shared<PieceRead>(table, *std::move(request), parts_.config.scan_space);
    if (const auto* blocks = std::get_if<ByBlocks>(&read->request)) {
      read->relations = {blocks->heap.oid};
    } else {
      read->relations = {task.root};
      for (const WatchedLeaf& leaf : parts_.tables.Find(task.root)->leaves)
        read->relations.push_back(leaf.oid);
    }
    if (table->key.empty()) {
      parts_.merger.Void(task.root);
      parts_.reader.held().Open(id.number);
    }
    open_.push_back({.id = id,
                     .ticket = parts_.merger.Open(task.root),
                     .read = read,
                     .opened = parts_.reader.clock().Next()});
    pool_.Submit(read);
    last_turn_ = id;
    idle = SIZE_MAX;
  }
  if (has_ended_scan) RemoveUnwanted();
  return {};
}

// A truncate, a rewrite or a new table version voids a piece.
Result<bool> Scanner::IsValid(const OpenPiece& piece) {
  const Oid root = piece.ticket.table;
  const WatchedTable& table = *parts_.tables.Find(root);
  TM_ASSIGN(const TableVersion* latest, parts_.tables.Latest(root));
  if (parts_.merger.IsVoid(piece.ticket) || table.has_gap() || latest != piece.read->table)
    return false;
  const auto* blocks = std::get_if<ByBlocks>(&piece.read->request);
  if (blocks == nullptr) return true;
  const WatchedLeaf* leaf = table.FindLeaf(blocks->heap.oid);
  return leaf != nullptr && !IsNew(leaf->life) && leaf->filenode == blocks->heap.filenode;
}

Result<bool> Scanner::Judge(OpenPiece& piece) {
  const ScanId id = piece.id;
  Task& task = tasks_.at(id);
  TM_ASSIGN(const bool is_valid, IsValid(piece));
  if (!is_valid) {
    if (id.kind == ScanId::Kind::kLeaf && half_sent_.contains(id.number))
      parts_.tables.OweScan(task.root);
    task.scan->Rewind();
    ClosePieces(id);
    return false;
  }
  if (std::exchange(piece.is_judged, true)) return true;
  const PieceRead& read = *piece.read;
  const std::string name = parts_.tables.Find(task.root)->name;
  const Duration pause = std::min<Duration>(4ms * (1 << std::min(task.failures, 8)), 500ms);
  if (!read.status) {
    if (read.status.error().stopped()) return Stopped();
    TableTrouble trouble{name, read.status.error(), read.blocking_pid};
    const bool has_recovered = task.scan->Recover(read);
    RetryLater(id, has_recovered ? std::nullopt : std::optional(std::move(trouble)),
               has_recovered ? 0ms : 500ms + kPausePerLostMiB * (read.rows.size() / kMiB));
    return false;
  }
  if (read.is_overtaken) {
    task.scan->Rewind();
    if (task.failures == 0) parts_.heartbeat.Hasten();  // For an early check of the catalog.
    RetryLater(id, std::nullopt, std::max<Duration>(pause, 50ms));
    return false;
  }
  const std::optional<uint32_t> unseen = parts_.merger.FindUnseen(piece.ticket, read.snapshot);
  parts_.merger.Observe(read.snapshot);
  if (unseen) {
    std::optional<TableTrouble> trouble;
    if (task.failures >= kQuietFailures) {
      TM_ASSIGN(const int64_t pid, FindSession(parts_.catalog, *unseen));
      trouble = {
          name,
          {"its scan waits for a transaction that may have committed, but is not visible yet"},
          pid};
    }
    task.scan->Rewind();
    RetryLater(id, std::move(trouble), pause);
    return false;
  }
  task.scan->NoteRead(read);
  task.failures = 0;
  task.trouble.reset();
  request_due_ = {};
  return true;
}

void Scanner::RetryLater(ScanId id, std::optional<TableTrouble> trouble, Duration pause) {
  Task& task = tasks_.at(id);
  task.trouble = std::move(trouble);
  task.retry_at = MonotonicNow() + pause;
  ++task.failures;
  ClosePieces(id);
}

Result<bool> Scanner::SendNext() {
  for (auto piece = open_.begin(); piece != open_.end();) {
    if (!piece->read->is_done) {
      ++piece;
      continue;
    }
    TM_ASSIGN(const bool is_ready, Judge(*piece));
    if (!is_ready) {
      piece = open_.begin();
      continue;
    }
    const bool is_next = std::ranges::find(open_, piece->id, &OpenPiece::id) == piece;
    if (!is_next || parts_.reader.last_heartbeat() < piece->read->marker || !ClaimStamp(*piece)) {
      ++piece;
      continue;
    }
    if (!parts_.pace.has_room()) {
      due_ = parts_.pace.retry_at();
      return false;
    }
    // A sink that commits checkpoints must get a piece with the note that it is done.
    bool is_done = false;
    do {
      TM_ASSIGN(is_done, SendSlice(*piece));
    } while (!is_done && parts_.config.options.needs.atomic_delivery &&
             !piece->read->table->key.empty());
    if (!is_done) return true;
    const bool has_ended = !tasks_.at(piece->id).scan->is_wanted();
    parts_.merger.Close(piece->ticket);
    open_.erase(piece);
    request_due_ = {};
    if (has_ended) RemoveUnwanted();
    // The stream gets its turn after each piece.
    due_ = MonotonicNow();
    return false;
  }
  return false;
}

// Two scans of a table may have the same row, and its two messages need two timestamps.
bool Scanner::ClaimStamp(OpenPiece& piece) {
  if (std::exchange(stamp_, parts_.reader.clock().Next()) != stamp_) stamped_.clear();
  const ScanId other = stamped_.try_emplace(piece.ticket.table, piece.id).first->second;
  if (other == piece.id || (other.kind == ScanId::Kind::kLeaf && piece.id.kind == other.kind))
    return true;
  piece.read->marker = parts_.heartbeat.Mark();
  return false;
}

Result<bool> Scanner::SendSlice(OpenPiece& piece) {
  const PieceRead& read = *piece.read;
  Scan& scan = *tasks_.at(piece.id).scan;
  const bool is_keyless = read.table->key.empty();
  if (is_keyless && piece.offset == 0) TM_TRY(BeginKeyless(piece));
  const bool has_changes = parts_.merger.HasChanges(piece.ticket);
  const auto* blocks = std::get_if<ByBlocks>(&read.request);
  const TablePath* partition = blocks == nullptr ? nullptr : parts_.tables.PathOf(blocks->heap.oid);
  Spool::Reader reader(read.rows);
  Event event{.progress = {.is_background = true}};
  size_t count = 0;
  while (piece.offset < read.rows.size() && count < kSliceRows &&
         event.rows.size_bytes() < kFullBatchBytes) {
    TM_ASSIGN(const std::string_view packed, ReadSpooledRow(reader, piece.offset));
    piece.offset += packed.size();
    Row row = row_reader_.Unpack(packed);
    row.place.partition =
        blocks == nullptr ? parts_.tables.PathOf(read.leaves.at(piece.index++)) : partition;
    if (has_changes) {
      JoinKey(*row.table, row.cells, key_);
      if (parts_.merger.IsOutdated(piece.ticket, read.snapshot, key_)) continue;
    }
    if (!scan.Admit(row, event.progress.state)) continue;
    row.timestamp = is_keyless ? piece.opened : stamp_;
    if (is_keyless) row.place.seq = keyless_count_++;
    if (parts_.config.options.needs.log_positions) row.place.lsn = parts_.reader.lsn().value;
    event.rows.Append(row);
    ++count;
  }
  parts_.config.scan_progress->rows += count;
  if (scan.is_owed()) scanned_at_ = stamp_;
  const bool is_done = piece.offset == read.rows.size();
  if (is_done && is_keyless) {
    TM_TRY(parts_.reader.Insert(std::exchange(event, {})));
    TM_TRY(SendHeld(piece));
    half_sent_.erase(piece.id.number);
  }
  if (is_done) scan.NoteSent(read, event.progress.state);
  event.progress.is_partial =
      !is_done && !is_keyless && parts_.config.options.needs.atomic_delivery;
  TM_TRY(parts_.reader.Insert(std::move(event)));
  return is_done;
}

// The checkpoint has to say that the scan has begun before any consumer has a row of it.
Status Scanner::BeginKeyless(const OpenPiece& piece) {
  const Heap& heap = std::get<ByBlocks>(piece.read->request).heap;
  if (piece.read->rows.size() == 0 && parts_.reader.held().Of(heap.oid).size() == 0) return {};
  half_sent_.insert(heap.oid);
  Progress begun{.save_now = true};
  PutScanPlace({heap.oid, heap.filenode, heap.scan, 1}, begun.state);
  return parts_.reader.Announce(std::move(begun));
}

// Sends the changes that have come since the leaf's snapshot.
Status Scanner::SendHeld(const OpenPiece& piece) {
  const Spool& held = parts_.reader.held().Of(piece.id.number);
  Spool::Reader reader(held);
  Event event;
  for (uint64_t offset = 0; offset < held.size();) {
    TM_ASSIGN(const std::string_view packed, ReadSpooledRow(reader, offset));
    offset += packed.size();
    if (!piece.read->snapshot.Sees(row_reader_.Unpack(packed).place.xid))
      event.rows.AppendPacked(packed);
    if (event.rows.size_bytes() >= kFullBatchBytes)
      TM_TRY(parts_.reader.Insert(std::exchange(event, {})));
  }
  return parts_.reader.Insert(std::move(event));
}

Status Scanner::ShowProgress() {
  if (MonotonicNow() < progress_due_) return {};
  progress_due_ = MonotonicNow() + 100ms;
  ScanProgress& progress = *parts_.config.scan_progress;
  ScanProgress::Tables tables;
  for (const auto& [id, task] : tasks_) {
    if (id.kind != ScanId::Kind::kKeys) tables[task.root] += task.scan->extent();
  }
  if (tasks_.empty()) due_ = Instant::max();
  if (!tables.empty()) {
    uint64_t of_others = 0;
    for (const auto& [root, bytes] : finished_bytes_) {
      if (tables.contains(root)) {
        tables[root] += {bytes, bytes};
      } else {
        of_others += bytes;
      }
    }
    progress.Set(std::move(tables), of_others);
    return {};
  }
  finished_bytes_.clear();
  if (!progress.End()) return {};
  LogInfo("scanned {} rows", progress.rows.load());
  return parts_.reader.Announce({.save_now = true});
}

std::vector<TableTrouble> Scanner::Troubles() const {
  std::vector<TableTrouble> troubles;
  for (const auto& [id, task] : tasks_) {
    if (task.trouble) troubles.push_back(*task.trouble);
  }
  return troubles;
}

}  // namespace tidemark::pg
