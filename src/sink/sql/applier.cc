#include "sink/sql/applier.h"

#include <algorithm>
#include <bit>

#include "pg/copy_text.h"
#include "pg/query_batch.h"
#include "sink/sql/target.h"

namespace tidemark::mirror {
namespace {

constexpr size_t kCopyRowsMin = 256;  // Fewer rows are not worth leaving the pipeline for.
// The server works on one piece while the next is made.
constexpr size_t kCopyStepBytes = 32 * kKiB;
constexpr int kBusyRowChanges = 100;
constexpr int kUpsertOnlyRuns = 32;
constexpr size_t kGatheredRowsMax = 128;
constexpr size_t kGatheredCellsMax = 8192;
constexpr size_t kPreparedMax = 4096;  // Each prepared statement takes the server's memory.
constexpr size_t kNull = SIZE_MAX;

size_t HashOfKey(const Row& row) {
  size_t hash = 0;
  for (const size_t position : row.table->key) {
    hash = hash * 31 + std::hash<std::string_view>()(row.cells[position].text);
  }
  return hash;
}

}  // namespace

void AppendCopyLine(const Row& row, const std::vector<size_t>& positions, Bytes& text) {
  for (const size_t position : positions) {
    if (row.cells[position].is_null()) text.Append("\\N");
    pg::AppendCopyText(row.cells[position].text, text);
    text.Append(position == positions.back() ? '\n' : '\t');
  }
}

Result<Applier::Target*> Applier::TargetFor(PackedRows rows) {
  const TableVersion* first = PackedTableOf(rows.front());
  if (const auto found = targets_.find(first); found != targets_.end()) return &found->second;
  std::map<const TableVersion*, Table> tables;
  pg::QueryBatch batch(connection_);
  for (const std::string_view packed : rows) {
    if (IsNotice(PackedOperationOf(packed))) break;
    const TableVersion* version = PackedTableOf(packed);
    if (targets_.contains(version) || tables.contains(version)) continue;
    TM_ASSIGN(TableVersion named, shared_ != nullptr ? shared_->AsInTarget(*version) : *version);
    batch.Add(tables[version], [this, named = std::move(named)] {
      return Table::Read(connection_, named, conditions_);
    });
  }
  TM_TRY(batch.Run());
  for (auto& [version, table] : tables) targets_.emplace(version, Target{std::move(table)});
  return &targets_.at(first);
}

Status Applier::Forget(const TableVersion* version) {
  const auto target = targets_.extract(version);
  if (!target || target.mapped().prepared.empty()) return {};
  std::string sql;
  for (const auto& [shape, name] : target.mapped().prepared) sql += "DEALLOCATE " + name + ";";
  prepared_count_ -= target.mapped().prepared.size();
  return connection_.Execute(sql);
}

Status Applier::ForgetAll() {
  targets_.clear();
  prepared_count_ = 0;
  return connection_.is_pooled() ? Status() : connection_.Execute("DEALLOCATE ALL");
}

// Returns how many of the first rows are scanned or inserted rows of one table.
size_t Applier::CountNew(PackedRows rows) {
  const TableVersion* table = PackedTableOf(rows.front());
  return std::ranges::find_if(
             rows,
             [&](std::string_view packed) {
               const Operation operation = PackedOperationOf(packed);
               return PackedTableOf(packed) != table ||
                      (operation != Operation::kScan && operation != Operation::kInsert);
             }) -
         rows.begin();
}

bool Applier::IsCopied(PackedRows rows) const {
  return upsert_only_runs_ == 0 && rows.size() >= kCopyRowsMin && CountNew(rows) == rows.size();
}

bool Applier::ContinuesCopy(PackedRows rows) const {
  return PackedTableOf(rows.front()) == copying_ && CountNew(rows) == rows.size();
}

// CountRun also reads the definitions of the target's tables, which cannot be done later, inside a
// pipeline.
Result<size_t> Applier::CountRun(PackedRows rows) {
  size_t count = 0;
  while (count < rows.size() && !IsNotice(PackedOperationOf(rows[count]))) {
    TM_TRY(TargetFor(rows.subspan(count)));
    const size_t new_rows = CountNew(rows.subspan(count));
    if (new_rows >= kCopyRowsMin) return count == 0 ? new_rows : count;
    count += std::max<size_t>(new_rows, 1);
  }
  return count;
}

Status Applier::Apply(PackedRows rows) {
  const auto pipeline = [&] {
    const Status applied = Pipeline(rows);
    return applied ? applied : RollBack(applied.error());
  };
  upsert_only_runs_ = std::max(upsert_only_runs_ - 1, 0);
  if (upsert_only_runs_ > 0) return pipeline();
  const bool copies = IsCopied(rows);
  if (copies) TM_TRY(Copy(rows));
  Status applied = copies ? EndCopy() : pipeline();
  if (applied || applied.error().kind != ErrorKind::kUnfitRow) return applied;
  upsert_only_runs_ = kUpsertOnlyRuns;
  return pipeline();
}

Status Applier::Copy(PackedRows rows) {
  const TableVersion* version = PackedTableOf(rows.front());
  TM_ASSIGN(const Target* target, TargetFor(rows));
  if (std::exchange(copying_, version) == nullptr)
    TM_TRY(connection_.Execute("SAVEPOINT run; " + target->table.Copy() + "; RELEASE run"));
  Bytes text;
  for (const std::string_view packed : rows) {
    AppendCopyLine(reader_.Unpack(packed), target->table.written(), text);
    if (text.size() < kCopyStepBytes) continue;
    TM_TRY(connection_.PutCopy(text.view()));
    text.Clear();
  }
  return connection_.PutCopy(text.view());
}

Status Applier::EndCopy() {
  copying_ = nullptr;
  const Status copied = connection_.EndCopy();
  if (copied) return {};
  upsert_only_runs_ = kUpsertOnlyRuns;
  return RollBack(copied.error());
}

Status Applier::Pipeline(PackedRows rows) {
  TM_TRY(connection_.BeginPipeline());
  TM_TRY(connection_.Queue("SAVEPOINT run"));
  for (const std::string_view packed : rows) TM_TRY(Add(reader_.Unpack(packed)));
  TM_TRY(SendAllGathered());
  TM_TRY(connection_.Queue("RELEASE run"));
  return connection_.EndPipeline();
}

// Undoes the run if a row caused `error`. All prepared statements are dropped too, since those that
// were queued after the failure were never prepared.
Status Applier::RollBack(Error error) {
  if (error.stopped() || !target::IsRowError(connection_)) return error;
  if (connection_.sqlstate() == kRowIsMissing) {
    error.cause = "it lacks the row, and the update leaves out a large value";
  }
  TM_TRY(connection_.Execute(connection_.is_pooled()
                                 ? "ROLLBACK TO run; RELEASE run"
                                 : "ROLLBACK TO run; RELEASE run; DEALLOCATE ALL"));
  for (auto& [version, target] : targets_) target.prepared.clear();
  prepared_count_ = 0;
  error.kind = ErrorKind::kUnfitRow;
  return error;
}

// A scan that was cut short leaves the target with only some rows, so an update may find none.
Applier::Kind Applier::KindOf(const Row& row, const Table& table) const {
  if (row.operation == Operation::kDelete) return Kind::kDelete;
  if (upsert_only_runs_ > 0) return Kind::kUpsert;
  if (row.operation != Operation::kUpdate) return Kind::kInsert;
  return table.may_overwrite() ? Kind::kOverwrite : Kind::kUpsert;
}

Status Applier::Add(const Row& row) {
  Target& target = targets_.at(row.table);
  if (row.table->key.empty()) return AddKeyless(target, row);
  const bool is_delete = row.operation == Operation::kDelete;
  const bool is_observed = target.table.is_observed();
  const bool is_alone =
      row.operation == Operation::kUpdate &&
      (row.before_table != nullptr || row.only_replaces || HasUnavailable(row.cells));
  const size_t hash = HashOfKey(row);  // One statement cannot change a row twice.
  if (!is_alone && Supersede(target, row, hash)) return {};
  has_busy_row_ |= ++changes_by_hash_[hash % changes_by_hash_.size()] > kBusyRowChanges;
  if (is_observed) TM_TRY(SendAllGathered());
  if (is_alone || is_delete != (target.kind == Kind::kDelete) || target.is_full() ||
      target.key_hashes.contains(hash)) {
    TM_TRY(SendGathered(target));
  }
  if (is_alone) return SendUpdate(target, row);
  const Kind kind = KindOf(row, target.table);
  target.kind = target.rows == 0 || target.kind == kind ? kind : Kind::kUpsert;
  if (target.rows++ == 0) gathering_.push_back(&target);
  target.key_hashes.emplace(hash, target.rows - 1);
  for (const size_t position : is_delete ? row.table->key : target.table.written()) {
    target.AddParameter(row.cells[position]);
  }
  return is_observed ? SendAllGathered() : Status();
}

// Lets an update replace a gathered write to the same row, if no trigger or unique index could see
// the difference. Returns whether it has done so.
bool Applier::Supersede(Target& target, const Row& row, size_t hash) {
  if (row.operation != Operation::kUpdate || target.kind == Kind::kDelete ||
      !target.table.may_overwrite())
    return false;
  const auto gathered = target.key_hashes.find(hash);
  if (gathered == target.key_hashes.end()) return false;
  const std::vector<size_t>& written = target.table.written();
  const size_t first = gathered->second * written.size();
  for (const size_t position : row.table->key) {
    const size_t offset =
        target.offsets[first + (std::ranges::find(written, position) - written.begin())];
    if (row.cells[position].text != target.text.data() + offset) return false;
  }
  for (size_t index = 0; index < written.size(); ++index) {
    target.AddParameter(row.cells[written[index]]);
    target.offsets[first + index] = target.offsets.back();
    target.offsets.pop_back();
  }
  return true;
}

// An update is a delete of one equal row, and an insert.
Status Applier::AddKeyless(Target& target, const Row& row) {
  const bool is_observed = target.table.is_observed();
  if (is_observed) TM_TRY(SendAllGathered());
  const bool deletes = row.operation >= Operation::kUpdate;
  if (deletes || target.is_full()) TM_TRY(SendGathered(target));
  if (deletes) {
    const std::span<const Cell> old = row.before_table == nullptr ? row.cells : row.before;
    shape_ = "=";
    for (const size_t position : target.table.written()) {
      target.AddParameter(old[position]);
      shape_ += old[position].is_null() ? '-' : '+';
    }
    const bool replaces = row.only_replaces && row.operation == Operation::kUpdate;
    if (replaces) {
      shape_ += '>';
      for (const size_t position : target.table.written()) target.AddParameter(row.cells[position]);
    }
    TM_TRY(Send(target, target.offsets, [&] {
      return replaces ? target.table.ReplaceEqual(old) : target.table.DeleteEqual(old);
    }));
    TM_TRY(SendGathered(target));
    if (replaces) return {};
  }
  if (row.operation == Operation::kDelete) return {};
  target.kind = Kind::kInsert;
  if (target.rows++ == 0) gathering_.push_back(&target);
  for (const size_t position : target.table.written()) target.AddParameter(row.cells[position]);
  return is_observed ? SendAllGathered() : Status();
}

Status Applier::SendUpdate(Target& target, const Row& row) {
  const std::vector<size_t> set = target.table.SetBy(row);
  if (set.empty()) return {};
  const bool may_insert = !row.only_replaces && !HasUnavailable(row.cells);
  for (const size_t position : row.table->key) {
    target.AddParameter((row.before_table == nullptr ? row.cells : row.before)[position]);
  }
  for (const size_t position : set) target.AddParameter(row.cells[position]);
  for (const size_t position : target.table.written()) {
    if (may_insert) target.AddParameter(row.cells[position]);
  }
  shape_.assign(row.cells.size(), may_insert ? '+' : '-');
  for (const size_t position : set) shape_[position] = may_insert ? 'S' : 's';
  if (row.awaits_scan) shape_ += '?';
  TM_TRY(Send(target, target.offsets,
              [&] { return target.table.Update(set, may_insert, row.awaits_scan); }));
  return SendGathered(target);  // No rows are gathered, so this only clears the parameters.
}

// Large sets go in powers of two, so that fewer statements need to be prepared.
Status Applier::SendGathered(Target& target) {
  for (std::span<const size_t> rest = target.offsets; target.rows > 0;) {
    const size_t rows = target.rows < 16 ? target.rows : std::bit_floor(target.rows);
    const size_t count = rest.size() / target.rows * rows;
    constexpr std::array kMakeSql{&Table::Delete, &Table::Insert, &Table::Overwrite,
                                  &Table::Upsert};
    shape_ = {static_cast<char>(target.kind), static_cast<char>(rows)};
    TM_TRY(Send(target, rest.first(count), [&] {
      return (target.table.*kMakeSql.at(static_cast<size_t>(target.kind)))(rows);
    }));
    rest = rest.subspan(count);
    target.rows -= rows;
  }
  target.key_hashes.clear();
  target.offsets.clear();
  target.text.Clear();
  if (target.text.capacity() > kCopyStepBytes) target.text = {};
  return {};
}

Status Applier::SendAllGathered() {
  for (Target* target : gathering_) TM_TRY(SendGathered(*target));
  gathering_.clear();
  return {};
}

bool Applier::Target::is_full() const {
  return rows == kGatheredRowsMax || offsets.size() >= kGatheredCellsMax;
}

void Applier::Target::AddParameter(const Cell& cell) {
  offsets.push_back(cell.is_null() ? kNull : text.size());
  text.Append(cell.text);
  text.Append('\0');
}

template <typename MakeSql>
Status Applier::Send(Target& target, std::span<const size_t> offsets, MakeSql make_sql) {
  auto found = target.prepared.find(shape_);
  // A named statement would stay behind in a pool's session.
  if (found == target.prepared.end() && prepared_count_ < kPreparedMax &&
      !connection_.is_pooled()) {
    found = target.prepared.emplace(shape_, "s" + std::to_string(++last_name_)).first;
    ++prepared_count_;
    TM_TRY(connection_.QueuePrepare(found->second, make_sql()));
  }
  const bool is_kept = found != target.prepared.end();
  if (!is_kept) TM_TRY(connection_.QueuePrepare("", make_sql()));
  pointers_.clear();
  for (const size_t offset : offsets) {
    pointers_.push_back(offset == kNull ? nullptr : target.text.data() + offset);
  }
  return connection_.QueuePrepared(is_kept ? found->second.c_str() : "", pointers_);
}

}  // namespace tidemark::mirror
