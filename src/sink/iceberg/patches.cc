#include "sink/iceberg/patches.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "base/wire.h"
#include "row/spooled_row.h"

namespace tidemark::iceberg {

Result<uint64_t> Patches::Add(std::string_view packed_row, Location moved_from) {
  const uint64_t offset = rows_.size();
  std::string start;
  AppendBigEndian(moved_from.Packed(), start);
  rows_.tail().Append(start);
  TM_TRY(rows_.Append(packed_row));
  return offset;
}

Status Patches::Schedule(uint16_t table, const LiveRows::Unfinished& key) {
  std::string record;
  AppendBigEndian(key.old_row.Packed(), record);
  if (key.is_moved) {
    TM_ASSIGN(record, reader_.Read(key.patches.front(), sizeof(uint64_t)));
  }
  AppendBigEndian(table, record);
  for (const uint64_t patch : key.patches) AppendBigEndian(patch, record);
  return order_.Add(record);
}

Status Patches::Finish(std::span<TableCopy* const> copies, const Write& write) {
  TM_TRY(order_.Finish());
  std::vector<uint64_t> patches;
  while (true) {
    TM_ASSIGN(const auto scheduled, order_.Next());
    if (!scheduled) return {};
    WireReader in(*scheduled);
    const Location old_row = Location::Unpack(in.Read<uint64_t>());
    const auto table = in.Read<uint16_t>();
    for (patches.clear(); !in.rest().empty();) patches.push_back(in.Read<uint64_t>());
    TM_ASSIGN(const bool is_whole, Merge(*copies[table], old_row, patches));
    if (is_whole) TM_TRY(write(table, record_.view()));
  }
}

Result<std::string_view> Patches::ReadOldRow(TableCopy& copy, Location location) {
  if (location.Packed() == last_read_.Packed()) return old_record_;
  const Entry& file = copy.rows().files().at(location.file).entry;
  if (location.file != last_read_.file) {
    TM_ASSIGN(file_, copy.table().OpenFile(file, copy.state().layout.fields));
  }
  last_read_ = location;
  const auto record = file_->Read(location.row);
  if (!record) return Table::Unreadable(file.path, record.error());
  return old_record_ = *record;
}

Result<bool> Patches::Merge(TableCopy& copy, Location old_row, std::span<const uint64_t> patches) {
  const Fields& fields = copy.state().layout.fields;
  std::vector<Bytes> values(fields.size());  // Empty while no update has set the column.
  std::string newest;
  for (const uint64_t patch : patches | std::views::reverse) {
    TM_ASSIGN(const std::string_view packed, ReadSpooledRow(reader_, patch + sizeof(uint64_t)));
    if (newest.empty()) newest = packed;
    const Row& row = unpacker_.Unpack(packed);
    for (size_t place = 0; place < fields.size(); ++place) {
      if (values[place].empty() && !row.cells[place].is_unavailable())
        TM_TRY(copy.encoder().EncodeCell(place, row.cells[place], values[place]));
    }
  }
  std::vector<std::string_view> old;
  if (std::ranges::any_of(values, &Bytes::empty) && old_row.file == 0) {
    const Row& row = unpacker_.Unpack(newest);
    if (row.awaits_scan) return false;  // The scan brings the row.
    const Error reason{
        fmt::format(
            "cannot apply key {} of {}: the table lacks the row, and the update leaves out a "
            "large value",
            KeyLabel(row), row.table->topic),
        "end the feed, and create it again with a scan and existing_rows=replace"};
    TM_TRY(context_.Refuse({newest, newest.size(), reason}, warehouse_.stop));
    return false;
  }
  if (std::ranges::any_of(values, &Bytes::empty)) {
    TM_ASSIGN(const std::string_view record, ReadOldRow(copy, old_row));
    const char* at = record.data();
    columnar::TakeRecord(fields, at, old);
  }
  record_.Clear();
  for (size_t place = 0; place < fields.size(); ++place)
    record_.Append(values[place].empty() ? old[place] : values[place].view());
  return true;
}

}  // namespace tidemark::iceberg
