#include "source/poller/row_builder.h"
#include <algorithm>

namespace tidemark::poller {

using store::Change;
using store::Version;

namespace {

std::span<const Cell> CellsIn(const View& view, std::span<const Cell> whole,
                              std::vector<Cell>& chosen) {
  if (!view.family) return whole;
  chosen.clear();
  for (const size_t position : view.positions) chosen.push_back(whole[position]);
  return chosen;
}

}  // namespace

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
  const auto is_written = [&](const View& view) {
    return !view.family || sends_every_family_ ||
           std::ranges::count(families, *view.family, &Version::family) != 0;
  };
  if (std::ranges::none_of(lease_.views, is_written)) return {};
  TM_TRY(Decode(families));
  const Lease* old = nullptr;
  if (diff_ && first.change() != Change::kInsert) {
    const store::Descriptor& table = *lease_.descriptor;
    const Timestamp earlier = first.timestamp.Prev();
    old = earlier >= table.valid_from ? &lease_ : &leases_.At(table.id, lease_.member, earlier);
    TM_ASSIGN(const std::string_view whole, LookUp(before_, first.row, earlier));
    before_cells_.resize(old->descriptor->columns.size());
    old->descriptor->Decode(whole, before_cells_);
  }
  for (const View& view : lease_.views) {
    if (!is_written(view)) continue;
    Row row{.operation = first.change() == Change::kInsert   ? Operation::kInsert
                         : first.change() == Change::kUpdate ? Operation::kUpdate
                                                             : Operation::kDelete,
            .timestamp = first.timestamp,
            .table = &view.table,
            .cells = CellsIn(view, cells_, chosen_)};
    if (const View* before = old == nullptr ? nullptr : old->ViewOf(view.family)) {
      row.before_table = &before->table;
      row.before = CellsIn(*before, before_cells_, chosen_before_);
    }
    TM_TRY(out.Append(row));
  }
  return {};
}

Status RowBuilder::Decode(std::span<const Version> families) {
  const Version& first = families.front();
  const store::Descriptor& table = *lease_.descriptor;
  if (first.change() == Change::kDelete) {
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
  return {};
}

Status RowBuilder::WriteScanned(const store::RowCursor& row, Timestamp at, BatchWriter& out,
                                bool is_in_sink) {
  lease_.descriptor->Decode(row.cells(), cells_);
  for (const View& view : lease_.views) {
    TM_TRY(out.Append({.operation = Operation::kScan,
                       .timestamp = at,
                       .table = &view.table,
                       .cells = CellsIn(view, cells_, chosen_),
                       .written = row.written(),
                       .is_in_sink = is_in_sink}));
  }
  return {};
}

Result<std::string_view> RowBuilder::LookUp(std::optional<store::RowCursor>& cursor,
                                            std::string_view row, Timestamp at) {
  if (!cursor) cursor.emplace(engine_, *lease_.descriptor);
  TM_ASSIGN(const bool found, cursor->Find(row, at));
  if (found) return cursor->cells();
  return Error{"the store is damaged: it has a change to a row of " + lease_.member.name +
                   ", and not the row",
               "restore the state directory from a copy", Retry::kNever};
}

}  // namespace tidemark::poller
