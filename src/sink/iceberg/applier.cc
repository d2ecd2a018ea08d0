#include "sink/iceberg/applier.h"

#include <absl/hash/hash.h>
#include <fmt/core.h>

#include <algorithm>

#include "sink/iceberg/bounds.h"
#include "sink/iceberg/layout.h"

namespace tidemark::iceberg {
namespace {

constexpr size_t kTouchedKeysMax = 50'000;

bool ChangesKey(const Row& row) {
  return row.before_table != nullptr && std::ranges::any_of(row.table->key, [&](size_t place) {
           return row.cells[place] != row.before[place];
         });
}

}  // namespace

Status Applier::Bind(TableCopy& copy, const TableVersion& version) {
  if (Fits(copy.state().layout, version)) return {};
  if (round_ && round_->numbers.contains(&copy)) TM_TRY(Settle());
  return copy.Bind(version);
}

Result<uint16_t> Applier::Enter(TableCopy& copy, const TableVersion& version) {
  if (!copy.is_ready_for(&version)) {
    TM_TRY(Bind(copy, version));
    TM_TRY(copy.BeginRows(version));
  }
  if (&copy == last_copy_) return last_number_;
  if (round_ && round_->copies.size() == UINT16_MAX) TM_TRY(Settle());
  if (!round_) round_.emplace(warehouse_, context_);
  const auto [entry, is_new] = round_->numbers.try_emplace(&copy, round_->copies.size());
  if (is_new) round_->copies.push_back(&copy);
  last_copy_ = &copy;
  return last_number_ = entry->second;
}

void Applier::Forget(const TableCopy& copy) {
  last_copy_ = nullptr;
  if (!round_) return;
  if (const auto entry = round_->numbers.extract(&copy)) round_->copies[entry.mapped()] = nullptr;
}

Status Applier::SetAside(TableCopy& copy, const Row& row) {
  const bool has_key = !row.table->key.empty();
  const bool is_delete = row.operation == Operation::kDelete;
  if (!is_delete && (row.operation != Operation::kUpdate || (has_key && !ChangesKey(row))))
    return {};
  TM_ASSIGN(const uint16_t table, Enter(copy, *row.table));
  return Remove(table,
                row.before_table == nullptr || (is_delete && has_key) ? row.cells : row.before);
}

Status Applier::Apply(TableCopy& copy, const Row& row, std::string_view packed) {
  const bool has_key = !row.table->key.empty();
  const bool is_delete = row.operation == Operation::kDelete;
  const std::span<const Cell> old =
      row.before_table == nullptr || (is_delete && has_key) ? row.cells : row.before;
  if (row.only_replaces && (is_delete || row.operation == Operation::kUpdate)) {
    TM_TRY(Enter(copy, *row.table));
    TM_ASSIGN(const bool is_lacking, Lacks(copy, old));
    if (is_lacking) return {};
  }
  TM_ASSIGN(const uint16_t table, Enter(copy, *row.table));
  if (row.operation == Operation::kScan) copy.state().stage.has_scan = true;
  if (is_delete) return Remove(table, old);

  const bool leaves_old = row.operation == Operation::kUpdate && (!has_key || ChangesKey(row));
  std::span<const Cell> cells = row.cells;
  const bool lacks_values = row.operation != Operation::kScan && HasUnavailable(cells);
  if (lacks_values && !has_key) {
    cells_.assign(cells.begin(), cells.end());
    for (size_t place = 0; place < cells_.size(); ++place) {
      if (cells_[place].is_unavailable()) cells_[place] = old[place];
    }
    cells = cells_;
  }
  const bool is_patch = lacks_values && has_key;
  if (leaves_old && !is_patch) TM_TRY(Remove(table, old));
  Status written = is_patch ? Patch(copy, row, packed) : Write(table, cells);
  if (written || written.error().kind != ErrorKind::kUnfitRow) return written;
  if (is_patch) TM_TRY(SetAside(copy, row));
  const std::string what =
      fmt::format("cannot apply key {} of {}", KeyLabel(row), row.table->topic);
  return context_.Refuse({packed, packed.size(), written.error().In(what)}, warehouse_.stop);
}

// Whether the round has changed the key, so that the index is out of date for it. May settle.
Result<bool> Applier::IsTouched(const TableCopy& copy, std::string_view key) {
  if (touched_) return touched_->contains(absl::HashOf(&copy, key));
  TM_TRY(Settle());
  touched_.emplace();
  return false;
}

// May settle. A key that the round has changed counts as present, so that a busy row costs nothing.
Result<bool> Applier::Lacks(TableCopy& copy, std::span<const Cell> cells) {
  const auto encoded = copy.encoder().KeyOf(cells);
  if (!encoded) return false;
  const std::string key(*encoded);
  TM_ASSIGN(const bool is_touched, IsTouched(copy, key));
  if (is_touched) return false;
  TM_ASSIGN(const Location location, copy.rows().Find(key));
  return location.file == 0;
}

Status Applier::Note(uint16_t table, std::string_view key, KeyChange change) {
  if (touched_ && touched_->size() == kTouchedKeysMax) touched_.reset();
  if (touched_) touched_->insert(absl::HashOf(round_->copies[table], key));
  return round_->changes->Add(table, key, round_->order++, change);
}

Status Applier::Remove(uint16_t table, std::span<const Cell> cells) {
  TableCopy& copy = *round_->copies[table];
  const auto key = copy.encoder().KeyOf(cells);
  if (!key) return {};
  TM_TRY(copy.StageRemoval(*key));
  return Note(table, *key, {KeyChange::Kind::kRemoved});
}

Status Applier::Write(uint16_t table, std::span<const Cell> cells) {
  TableCopy& copy = *round_->copies[table];
  TM_ASSIGN(Bytes* const records, copy.BeginRow());
  TM_ASSIGN(const std::string_view key, copy.encoder().Encode(cells, *records));
  TM_ASSIGN(const Location location, copy.EndRow());
  return Note(table, key, {KeyChange::Kind::kWritten, location.Packed()});
}

// The old row of a moved key has to be found now, before the key can be given to another.
Status Applier::Patch(TableCopy& copy, const Row& row, std::string_view packed) {
  scratch_.Clear();
  std::string key;
  TM_ASSIGN(key, copy.encoder().Encode(row.cells, scratch_));
  const bool is_moved = ChangesKey(row);
  Location moved_from;
  if (const std::string old_key(is_moved ? copy.encoder().KeyOf(row.before).value_or("") : "");
      !old_key.empty()) {
    TM_ASSIGN(const bool is_touched, IsTouched(copy, old_key));
    if (is_touched) TM_TRY(Settle());
    TM_ASSIGN(moved_from, copy.rows().Find(old_key));
  }
  TM_ASSIGN(const uint16_t table, Enter(copy, *row.table));
  if (is_moved) TM_TRY(Remove(table, row.before));
  TM_ASSIGN(const uint64_t patch, round_->patches.Add(packed, moved_from));
  return Note(table, key, {is_moved ? KeyChange::Kind::kMoved : KeyChange::Kind::kPatched, patch});
}

Status Applier::RemovePartition(TableCopy& copy, const Row& notice) {
  TM_TRY(Settle());
  TM_ASSIGN(const uint16_t table, Enter(copy, *notice.table));
  const Layout& layout = copy.state().layout;
  const auto bounds = PartitionBounds::Parse(notice.cells[2].text, *notice.table, layout);
  if (!bounds) {
    return Error{fmt::format("the rows of {} cannot be told from the others of {}",
                             PartitionLabel(notice), notice.table->topic),
                 fmt::format("delete them there if they are to go, and resume with on_{}='ignore'",
                             NoticeWord(notice))};
  }
  KeyEncoder keys(layout);
  std::vector<std::string_view> values;
  for (const auto& [number, file] : copy.rows().files()) {
    TM_ASSIGN(auto reader, copy.table().OpenFile(file.entry, keys.fields()));
    for (uint32_t position = 0; position < file.entry.rows; ++position) {
      if (!file.IsAlive(position)) continue;
      const auto record = reader.Read(position);
      if (!record) return Table::Unreadable(file.entry.path, record.error());
      const char* at = record->data();
      columnar::TakeRecord(keys.fields(), at, values);
      if (!bounds->Contains(values)) continue;
      const std::string_view key = keys.Encode(values);
      TM_TRY(copy.StageRemoval(key));
      TM_TRY(Note(table, key, {KeyChange::Kind::kRemoved}));
    }
  }
  return {};
}

Status Applier::Relieve() {
  if (!round_) return {};
  const SpillSpace& spill = warehouse_.spill;
  const size_t limit = spill.memory->limit_bytes();
  if (round_->changes->size_bytes() + round_->patches.size_bytes() >
      std::max(spill.disk->limit_bytes() / 8, limit / 16))
    return Settle();
  return LimitMemory();
}

Status Applier::LimitMemory() {
  const size_t limit = warehouse_.spill.memory->limit_bytes();
  std::vector<TableCopy*> copies;
  std::ranges::remove_copy(round_->copies, std::back_inserter(copies), nullptr);
  size_t bytes = 0;
  for (const TableCopy* copy : copies) bytes += copy->memory_bytes();
  if (bytes > std::max(limit / 2, 2 * kMiB)) {
    std::ranges::sort(copies, std::greater(), &TableCopy::memory_bytes);
    for (auto copy = copies.begin(); copy != copies.end() && bytes > limit / 4; ++copy) {
      bytes -= (*copy)->memory_bytes();
      TM_TRY((*copy)->FreeMemory());
    }
  }
  memory_.Resize(bytes);
  return {};
}

Status Applier::ApplyChanges() {
  TM_TRY(warehouse_.storage.ForEach(round_->copies.size(), [&](size_t index) {
    TableCopy* copy = round_->copies[index];
    return copy == nullptr ? Status() : copy->CloseFiles();
  }));
  memory_.Resize(0);
  LiveRows::Unfinished unfinished;
  TM_ASSIGN(const KeyChanges::Group* group, round_->changes->Next());
  while (group != nullptr) {
    const uint16_t table = group->table;
    TableCopy* copy = round_->copies[table];
    std::optional<KeyIndex::Pass> pass;
    if (copy != nullptr) pass.emplace(copy->rows().index(), copy->rows().space());
    while (group != nullptr && group->table == table) {
      if (pass) TM_TRY(copy->rows().Apply(*pass, *group, unfinished));
      if (pass && !unfinished.patches.empty()) TM_TRY(round_->patches.Schedule(table, unfinished));
      TM_ASSIGN(group, round_->changes->Next());
    }
    if (pass) TM_TRY(pass->Finish());
  }
  round_->changes.emplace(warehouse_.sorting, warehouse_.stop);
  return {};
}

Status Applier::WritePatched(uint16_t table, std::string_view record) {
  TableCopy& copy = *round_->copies[table];
  TM_ASSIGN(Bytes* const records, copy.BeginRow());
  records->Append(record);
  TM_ASSIGN(const Location location, copy.EndRow());
  TM_TRY(Note(table, copy.encoder().KeyOfRecord(record),
              {KeyChange::Kind::kWritten, location.Packed()}));
  patched_bytes_ += record.size();
  if (patched_bytes_ < kMiB) return {};
  patched_bytes_ = 0;
  return LimitMemory();
}

Status Applier::Settle() {
  if (!round_) return {};
  TM_TRY(ApplyChanges());
  if (round_->patches.size_bytes() > 0) {
    TM_TRY(round_->patches.Finish(round_->copies, std::bind_front(&Applier::WritePatched, this)));
    TM_TRY(ApplyChanges());
  }
  round_.reset();
  last_copy_ = nullptr;
  if (touched_) touched_->clear();
  return {};
}

}  // namespace tidemark::iceberg
