#include "source/postgres/stream/filler.h"

#include <algorithm>

#include "source/postgres/capture/records.h"

namespace tidemark::pg {

// A scan may skip a row that has changed, so meanwhile values are wanted under `omit` too.
bool Filler::Wants(const Row& row) const {
  const UnchangedValues policy = config_.options.unchanged_values;
  return (policy == UnchangedValues::kFetch ||
          (policy == UnchangedValues::kOmit && row.awaits_scan)) &&
         HasUnavailable(row.cells);
}

bool Filler::Prepare(Row& row, const Change& change, uint64_t lsn) const {
  if (!LacksValue(change)) return false;
  // The consumer may still lack a row whose key is owed.
  row.awaits_scan |= config_.options.unchanged_values == UnchangedValues::kOmit &&
                     owed_.HasTable(row.table->table_id);
  if (!Wants(row)) return false;
  row.place.lsn = lsn;
  return true;
}

Status Filler::Complete(Row& row, Lsn commit, Lsn position) {
  if (IsNotice(row.operation) || row.operation == Operation::kDelete) return {};
  // A fill has the values that the whole transaction has left.
  if (row.is_followed) return {};
  const Oid root = row.table->table_id;
  bool is_owed = false;
  if (Wants(row)) {
    TM_ASSIGN(const Fill* fill, log_.Find({commit.value, row.place.lsn}, position));
    is_owed = fill == nullptr || Apply(*fill, row);
  }
  if (!is_owed && !owed_.HasTable(root)) return {};
  JoinKey(*row.table, row.cells, key_);
  if (is_owed) owed_.Add(root, key_);
  if (HasUnavailable(row.cells)) {
    row.awaits_scan = true;
  } else {
    owed_.Remove(root, key_);
  }
  return {};
}

bool Filler::Apply(const Fill& fill, Row& row) {
  using Role = Fill::Entry::Role;
  const std::vector<Column>& columns = row.table->columns;
  const bool is_proven = HasOnlyLoggedChanges(fill);
  cells_.assign(row.cells.begin(), row.cells.end());
  is_gone_.assign(cells_.size(), false);
  for (const Fill::Entry& entry : fill.entries) {
    const auto column = std::ranges::find(columns, entry.name, &Column::name);
    const bool is_same = column != columns.end() && (column->id == entry.id || column->id == 0);
    if (entry.role == Role::kPremise && !is_same) return true;
    if (column == columns.end()) continue;
    const auto position = static_cast<size_t>(column - columns.begin());
    is_gone_[position] = entry.role == Role::kGone;
    if (entry.role == Role::kValue && is_same && is_proven && cells_[position].is_unavailable())
      cells_[position] = entry.cell;
  }
  row.cells = cells_;
  // A scan may have skipped the row, and its later changes may lack the value too.
  if (row.awaits_scan) return HasUnavailable(cells_);
  for (size_t position = 0; position < cells_.size(); ++position) {
    if (cells_[position].is_unavailable() && !is_gone_[position]) return fill.is_last;
  }
  return false;
}

bool Filler::HasOnlyLoggedChanges(const Fill& fill) const {
  if (fill.leaf == 0) return true;
  const WatchedTable* table = tables_.FindFollowed(fill.leaf);
  const WatchedLeaf* leaf = table == nullptr ? nullptr : table->FindLeaf(fill.leaf);
  return leaf != nullptr && !table->has_gap() && !IsNew(leaf->life) &&
         leaf->filenode == fill.filenode && leaf->membership == fill.membership;
}

}  // namespace tidemark::pg
