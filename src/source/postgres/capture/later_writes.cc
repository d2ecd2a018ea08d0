#include "source/postgres/capture/later_writes.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <array>

namespace tidemark::pg {
namespace {

constexpr uint32_t kWholeRow = 0;  // In place of a column's id.
constexpr size_t kLaterWritesMax = 200'000;

}  // namespace

void LaterWrites::Watch(const Row& row) {
  if (columns_.empty()) since_ = row.timestamp;
  std::vector<uint32_t>& ids = columns_[row.table->table_id];
  for (size_t position = 0; position < row.cells.size(); ++position) {
    const uint32_t id = row.table->columns[position].id;
    if (row.cells[position].is_unavailable() && std::ranges::count(ids, id) == 0) ids.push_back(id);
  }
}

size_t LaterWrites::HashOf(const TableVersion& table, uint32_t column_id) const {
  return absl::HashOf(table.table_id, key_, column_id);
}

void LaterWrites::NoteWrites(const Row& change) {
  const TableVersion& table = *change.table;
  const auto ids = columns_.find(table.table_id);
  if (ids == columns_.end()) return;
  if (writes_.size() >= kLaterWritesMax) {
    writes_.clear();
    forgotten_ = change.timestamp;
  }
  // An update with an old key may have moved the row.
  const bool keeps_row = change.operation == Operation::kUpdate && change.before.empty();
  for (const std::span<const Cell> cells : {change.cells, change.before}) {
    if (cells.empty()) continue;
    JoinKey(table, cells, key_);
    if (!keeps_row) writes_[HashOf(table, kWholeRow)] = change.timestamp;
  }
  for (size_t position = 0; keeps_row && position < change.cells.size(); ++position) {
    const uint32_t id = table.columns[position].id;
    if (!change.cells[position].is_unavailable() &&
        (id == kWholeRow || std::ranges::count(ids->second, id) != 0)) {
      writes_[HashOf(table, id)] = change.timestamp;
    }
  }
}

bool LaterWrites::Has(const Row& row, size_t position) {
  const uint32_t id = row.table->columns[position].id;
  if (row.timestamp < forgotten_ || id == kWholeRow) return true;
  JoinKey(*row.table, row.cells, key_);
  return std::ranges::any_of(std::array{kWholeRow, id}, [&](uint32_t column_id) {
    const auto write = writes_.find(HashOf(*row.table, column_id));
    return write != writes_.end() && write->second > row.timestamp;
  });
}

void LaterWrites::Clear() {
  columns_.clear();
  writes_.clear();
}

}  // namespace tidemark::pg
