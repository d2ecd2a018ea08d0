#include "sink/sql/applier.h"

#include "pg/copy_text.h"
#include "sink/sql/target.h"

namespace tidemark::mirror {
namespace {

constexpr size_t kCopyRowsMin = 256;  // Fewer are not worth leaving the pipeline for.
constexpr int kCopyPause = 32;
constexpr size_t kGatheredRowsMax = 32;  // 1600 columns each stay below 65535 parameters.
constexpr size_t kPreparedMax = 4096;    // Each takes the server's memory.
constexpr size_t kNull = SIZE_MAX;

bool IsWhole(const Row& row) { return std::ranges::none_of(row.cells, &Cell::is_unavailable); }

size_t HashOfKey(const Row& row) {
  size_t hash = 0;
  for (const size_t position : row.table->key) {
    hash = hash * 31 + std::hash<std::string_view>()(row.cells[position].text);
  }
  return hash;
}

}  // namespace

Result<Applier::Target*> Applier::TargetFor(const TableVersion* version) {
  if (const auto found = targets_.find(version); found != targets_.end()) return &found->second;
  TM_ASSIGN(Table table, Table::Read(connection_, *version, triggers_are_off_));
  return &targets_.emplace(version, Target{std::move(table)}).first->second;
}

// How many of the first rows are new ones of one table.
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

// It also reads the tables, which cannot be done inside a pipeline.
Result<size_t> Applier::CountRun(PackedRows rows) {
  size_t count = 0;
  while (count < rows.size()) {
    TM_TRY(TargetFor(PackedTableOf(rows[count])));
    const size_t new_rows = CountNew(rows.subspan(count));
    if (new_rows >= kCopyRowsMin) return count == 0 ? new_rows : count;
    count += std::max<size_t>(new_rows, 1);
  }
  return count;
}

Status Applier::Apply(PackedRows rows) {
  Target& first = targets_.at(PackedTableOf(rows.front()));
  if (rows.size() >= kCopyRowsMin && CountNew(rows) == rows.size()) {
    first.copy_pause = std::max(first.copy_pause - 1, 0);
    if (first.copy_pause == 0) {
      Status copied = Copy(first, rows);
      if (copied || copied.error().kind != ErrorKind::kUnfitRow) return copied;
      first.copy_pause = kCopyPause;
    }
  }
  const Status applied = Pipeline(rows);
  return applied ? applied : RollBack(applied.error());
}

Status Applier::Copy(Target& target, PackedRows rows) {
  text_.Clear();
  for (const std::string_view packed : rows) {
    const Row& row = reader_.Unpack(packed);
    for (const size_t position : target.table.written()) {
      if (row.cells[position].is_null()) text_.Append("\\N");
      pg::AppendCopyText(row.cells[position].text, text_);
      text_.Append(position == target.table.written().back() ? '\n' : '\t');
    }
  }
  const Status copied =
      connection_.CopyIn("SAVEPOINT run; " + target.table.Copy() + "; RELEASE run", text_.view());
  text_ = {};
  return copied ? copied : RollBack(copied.error());
}

Status Applier::Pipeline(PackedRows rows) {
  TM_TRY(connection_.BeginPipeline());
  TM_TRY(connection_.Queue("SAVEPOINT run"));
  for (const std::string_view packed : rows) TM_TRY(Add(reader_.Unpack(packed)));
  TM_TRY(SendGathered());
  text_ = {};
  TM_TRY(connection_.Queue("RELEASE run"));
  return connection_.EndPipeline();
}

// Statements that were to be prepared after the failure were not.
Status Applier::RollBack(Error error) {
  if (error.stopped() || !target::BlamesRow(connection_)) return error;
  TM_TRY(connection_.Execute("ROLLBACK TO run; RELEASE run; DEALLOCATE ALL"));
  for (auto& [version, target] : targets_) target.prepared.clear();
  prepared_count_ = 0;
  error.kind = ErrorKind::kUnfitRow;
  return error;
}

// An insert and an update are the same upsert, since a scan that was cut short leaves the target
// with only some rows.
Status Applier::Add(const Row& row) {
  Target& target = targets_.at(row.table);
  const bool is_delete = row.operation == Operation::kDelete;
  if (row.operation == Operation::kUpdate && (row.before_table != nullptr || !IsWhole(row))) {
    TM_TRY(SendGathered());
    return SendUpdate(target, row);
  }
  const size_t hash = HashOfKey(row);  // One statement cannot change a row twice.
  if (&target != gathered_for_ || is_delete != gathers_deletes_ ||
      gathered_rows_ == kGatheredRowsMax || gathered_keys_.contains(hash)) {
    TM_TRY(SendGathered());
  }
  gathered_for_ = &target;
  gathers_deletes_ = is_delete;
  ++gathered_rows_;
  gathered_keys_.insert(hash);
  for (const size_t position : is_delete ? row.table->key : target.table.written()) {
    AddParameter(row.cells[position]);
  }
  return {};
}

Status Applier::SendUpdate(Target& target, const Row& row) {
  const std::vector<size_t> set = target.table.SetBy(row);
  if (set.empty()) return {};
  const bool is_whole = IsWhole(row);
  for (const size_t position : row.table->key) {
    AddParameter((row.before_table == nullptr ? row.cells : row.before)[position]);
  }
  for (const size_t position : set) AddParameter(row.cells[position]);
  for (const size_t position : target.table.written()) {
    if (is_whole) AddParameter(row.cells[position]);
  }
  shape_.assign(row.cells.size(), is_whole ? '+' : '-');
  for (const size_t position : set) shape_[position] = is_whole ? 'S' : 's';
  return Send(target, parameters_.size(), [&] { return target.table.Update(set, is_whole); });
}

// In a few sizes, so that few statements need to be prepared.
Status Applier::SendGathered() {
  gathered_keys_.clear();
  if (gathered_rows_ == 0) return {};
  const size_t width = parameters_.size() / gathered_rows_;
  const Table& table = gathered_for_->table;
  for (const size_t rows : {kGatheredRowsMax, size_t{6}, size_t{1}}) {
    shape_ = {gathers_deletes_ ? 'D' : 'U', static_cast<char>(rows)};
    for (; gathered_rows_ >= rows; gathered_rows_ -= rows) {
      TM_TRY(Send(*gathered_for_, rows * width,
                  [&] { return gathers_deletes_ ? table.Delete(rows) : table.Upsert(rows); }));
    }
  }
  return {};
}

void Applier::AddParameter(const Cell& cell) {
  parameters_.push_back(cell.is_null() ? kNull : text_.size());
  text_.Append(cell.text);
  text_.Append('\0');
}

template <typename MakeSql>
Status Applier::Send(Target& target, size_t count, MakeSql make_sql) {
  auto found = target.prepared.find(shape_);
  if (found == target.prepared.end() && prepared_count_ < kPreparedMax) {
    found = target.prepared.emplace(shape_, "s" + std::to_string(prepared_count_++)).first;
    TM_TRY(connection_.QueuePrepare(found->second, make_sql()));
  }
  const bool is_kept = found != target.prepared.end();
  if (!is_kept) TM_TRY(connection_.QueuePrepare("", make_sql()));
  pointers_.clear();
  for (const size_t offset : std::span(parameters_).subspan(sent_parameters_, count)) {
    pointers_.push_back(offset == kNull ? nullptr : text_.data() + offset);
  }
  TM_TRY(connection_.QueuePrepared(is_kept ? found->second.c_str() : "", pointers_));
  sent_parameters_ += count;
  if (sent_parameters_ == parameters_.size()) {
    sent_parameters_ = 0;
    parameters_.clear();
    text_.Clear();
  }
  return {};
}

}  // namespace tidemark::mirror
