#include "source/poller/row_builder.h"

namespace tidemark::poller {

using store::Change;
using store::Version;

Status RowBuilder::WriteChanges(std::span<const Version> versions, BatchWriter& out) {
  while (!versions.empty()) {
    size_t count = 1;
    while (count < versions.size() && versions[count].family != 0 &&
           versions[count].timestamp == versions[0].timestamp &&
           versions[count].row == versions[0].row) {
      ++count;
    }
    TM_TRY(WriteChange(versions.first(count), out));
    versions = versions.subspan(count);
  }
  return {};
}

Status RowBuilder::WriteChange(std::span<const Version> families, BatchWriter& out) {
  const Version& first = families.front();
  const store::Descriptor& table = *lease_.descriptor;
  Row row{.operation = first.change() == Change::kInsert   ? Operation::kInsert
                       : first.change() == Change::kUpdate ? Operation::kUpdate
                                                           : Operation::kDelete,
          .timestamp = first.timestamp,
          .table = &lease_.table,
          .cells = cells_};
  if (row.operation == Operation::kDelete) {
    table.DecodeKey(first.cells(), cells_);
  } else if (table.families.size() == 1) {
    table.Decode(first.cells(), cells_);
  } else if (families.size() == table.families.size()) {
    joined_.clear();
    for (const Version& family : families) joined_ += family.cells();
    table.Decode(joined_, cells_);
  } else {
    TM_ASSIGN(const std::string_view whole, LookUp(after_, first.row, first.timestamp));
    table.Decode(whole, cells_);
  }

  if (diff_ && row.operation != Operation::kInsert) {
    const Timestamp earlier = first.timestamp.Prev();
    const Lease& old = earlier >= table.valid_from ? lease_ : leases_.At(table.id, earlier);
    TM_ASSIGN(const std::string_view whole, LookUp(before_, first.row, earlier));
    before_cells_.resize(old.table.columns.size());
    old.descriptor->Decode(whole, before_cells_);
    row.before_table = &old.table;
    row.before = before_cells_;
  }
  return out.Append(row);
}

Status RowBuilder::WriteScanned(const store::RowCursor& row, Timestamp at, BatchWriter& out) {
  lease_.descriptor->Decode(row.cells(), cells_);
  return out.Append({.operation = Operation::kScan,
                     .timestamp = at,
                     .table = &lease_.table,
                     .cells = cells_,
                     .written = row.written()});
}

Result<std::string_view> RowBuilder::LookUp(std::optional<store::RowCursor>& cursor,
                                            std::string_view row, Timestamp at) {
  if (!cursor) cursor.emplace(engine_, *lease_.descriptor);
  TM_ASSIGN(const bool found, cursor->Find(row, at));
  if (found) return cursor->cells();
  return Error{"the store is damaged: it has a change to a row of " + lease_.table.topic +
                   ", and not the row",
               "restore the state directory from a copy", Retry::kNever};
}

}  // namespace tidemark::poller
