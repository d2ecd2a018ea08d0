#include "source/transaction.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"

namespace tidemark {
namespace {

bool HasUnavailable(std::span<const Cell> cells) {
  return std::ranges::any_of(cells, &Cell::is_unavailable);
}

// Fills unavailable cells from `earlier`, which may be in an older version of the table.
void FillFrom(const Row& earlier, const TableVersion& table, std::span<Cell> cells) {
  for (size_t position = 0; position < cells.size(); ++position) {
    if (!cells[position].is_unavailable()) continue;
    if (earlier.table == &table) {
      cells[position] = earlier.cells[position];
    } else if (const auto old = earlier.table->FindColumn(table.columns[position].name);
               old && earlier.table->columns[*old].type_oid == table.columns[position].type_oid) {
      cells[position] = earlier.cells[*old];
    }
  }
}

}  // namespace

Status TransactionMerger::Add(const Row& change) {
  if (change.operation == Operation::kInsert) {
    Store(change);
  } else {
    BuildIndex();
    change.operation == Operation::kUpdate ? AddUpdate(change) : AddDelete(change);
  }
  const size_t bytes = log_.size_bytes() + entries_.size() * sizeof(Entry) + keys_.bytes() +
                       index_.capacity() * sizeof(*index_.begin());
  if (bytes > bytes_max_) {
    return Error{fmt::format("a transaction on {} is larger than the {} that one may take, which "
                             "is half of --max-memory",
                             change.table->topic, FormatBytes(bytes_max_)),
                 "run the feed again with a higher --max-memory; nothing is lost"};
  }
  return {};
}

void TransactionMerger::AddUpdate(const Row& change) {
  const TableVersion& table = *change.table;
  const bool has_before = change.before_table != nullptr;
  updated_cells_.assign(change.cells.begin(), change.cells.end());
  if (HasUnavailable(updated_cells_)) {
    if (has_before) FillFrom({.table = &table, .cells = change.before}, table, updated_cells_);
    const auto earlier = index_.find(KeyOf(table, has_before ? change.before : change.cells));
    if (earlier != index_.end()) {
      FillFrom(CopyOut(entries_[earlier->second], filled_from_), table, updated_cells_);
    }
    has_unavailable_ |= HasUnavailable(updated_cells_);
  }

  Row row = change;
  row.cells = updated_cells_;
  if (has_before && std::ranges::any_of(table.key, [&](size_t position) {
        return change.before[position] != updated_cells_[position];
      })) {
    has_key_update_ = true;
    AddDelete(change);
    row = {.operation = Operation::kInsert,
           .timestamp = change.timestamp,
           .table = &table,
           .cells = updated_cells_};
  }
  Store(row);
}

void TransactionMerger::AddDelete(const Row& change) {
  deleted_cells_.assign(change.table->columns.size(), Cell{});
  for (const size_t position : change.table->key) {
    deleted_cells_[position] = change.before[position];
  }
  Row row = change;
  row.operation = Operation::kDelete;
  row.cells = deleted_cells_;
  Store(row);
}

void TransactionMerger::Store(Row row) {
  if (!keep_before_) {
    row.before_table = nullptr;
    row.before = {};
  }
  if (!indexed_) return Log(row);

  const std::string_view key = KeyOf(*row.table, row.cells);
  const auto found = index_.find(key);
  if (found == index_.end()) {
    index_.emplace(keys_.Copy(key), entries_.size());
    return Log(row);
  }
  Entry& entry = entries_[std::exchange(found->second, entries_.size())];
  entry.superseded = true;
  const bool created = entry.created;
  const Row& earlier = CopyOut(entry, replaced_);
  row.before_table = earlier.before_table;
  row.before = earlier.before;
  if (row.operation != Operation::kDelete) {
    row.operation = created ? Operation::kInsert : Operation::kUpdate;
  }
  Log(row);
  entries_.back().created = created;
}

void TransactionMerger::Log(const Row& row) {
  entries_.push_back({.offset = log_.size_bytes(), .created = row.operation == Operation::kInsert});
  log_.Append(row);
}

void TransactionMerger::BuildIndex() {
  if (std::exchange(indexed_, true)) return;
  for (size_t entry = 0; entry < entries_.size(); ++entry) {
    const Row& row = reader_.Unpack(log_.PackedAt(entries_[entry].offset));
    index_.emplace(keys_.Copy(KeyOf(*row.table, row.cells)), entry);
  }
}

const Row& TransactionMerger::CopyOut(const Entry& entry, RowBatch& copy) {
  copy.Clear();
  copy.AppendPacked(log_.PackedAt(entry.offset));
  return reader_.Unpack(copy.PackedAt(0));
}

std::string_view TransactionMerger::KeyOf(const TableVersion& table, std::span<const Cell> cells) {
  key_.Clear();
  key_.Append({reinterpret_cast<const char*>(&table.table_id), sizeof table.table_id});
  for (const size_t position : table.key) {
    key_.Append(cells[position].text);
    key_.Append('\0');  // No text form holds one.
  }
  return key_.view();
}

void TransactionMerger::Clear() {
  constexpr size_t kKeptBytesMax = 4 * kMiB;
  if (log_.capacity_bytes() > kKeptBytesMax) {
    log_ = {};
    filled_from_ = {};
    replaced_ = {};
    entries_ = std::vector<Entry>();
  }
  log_.Clear();
  entries_.clear();
  index_.clear();
  keys_.Clear();
  indexed_ = has_unavailable_ = has_key_update_ = false;
}

}  // namespace tidemark
