#include "source/deferred_keys.h"

#include <utility>
#include <vector>
#include "base/wire.h"

namespace tidemark {
namespace {

// A record is a row's key, its cells, a tag, and the packed row. The first two have their sizes
// before them, so that equal keys sort together, and equal rows among those.
struct RowImage {
  static RowImage Of(std::string_view record) {
    WireReader in(record);
    return {in.Take(in.Read<uint32_t>()), in.Take(in.Read<uint64_t>()), in.Read<uint32_t>(),
            in.rest()};
  }

  std::string_view key;
  std::string_view cells;
  uint32_t tag = 0;
  std::string_view packed;
};

// `lost` and `gained` are the records of a key's old row and its new one. Either may be empty.
Status VisitKey(std::string_view lost, std::string_view gained, const DeferredKeys::Visit& visit) {
  if (lost.empty() && gained.empty()) return {};
  RowReader reader;
  RowReader old_reader;
  const RowImage image = RowImage::Of(gained.empty() ? lost : gained);
  Row change = reader.Unpack(image.packed);
  if (!lost.empty()) {
    change.before_table = change.table;
    change.before = old_reader.Unpack(RowImage::Of(lost).packed).cells;
    if (!gained.empty()) change.operation = Operation::kUpdate;
  }
  return visit(change, image.tag);
}

}  // namespace

Status DeferredKeys::Add(const Row& change, uint32_t tag) {
  if (change.operation != Operation::kInsert)
    TM_TRY(AddImage(change, change.before, Operation::kDelete, tag));
  if (change.operation == Operation::kDelete) return {};
  std::vector<Cell> cells(change.cells.begin(), change.cells.end());
  for (size_t position = 0; position < change.before.size(); ++position) {
    if (cells[position].is_unavailable()) cells[position] = change.before[position];
  }
  return AddImage(change, cells, Operation::kInsert, tag);
}

Status DeferredKeys::AddImage(const Row& change, std::span<const Cell> cells, Operation operation,
                              uint32_t tag) {
  std::string key;
  JoinKey(*change.table, cells, key);
  std::string text;
  for (size_t position = 0; position < cells.size(); ++position) {
    if (!change.table->columns[position].is_read) continue;
    text += static_cast<char>(cells[position].state);
    text.append(cells[position].text) += '\0';
  }
  packed_.Clear();
  AppendPacked({.operation = operation,
                .timestamp = change.timestamp,
                .table = change.table,
                .cells = cells,
                .place = change.place,
                .awaits_scan = change.awaits_scan,
                .only_replaces = change.only_replaces},
               packed_);
  record_.clear();
  AppendBigEndian(static_cast<uint32_t>(key.size()), record_);
  record_ += key;
  AppendBigEndian(static_cast<uint64_t>(text.size()), record_);
  record_ += text;
  AppendBigEndian(tag, record_);
  record_ += packed_.view();
  return tables_.try_emplace(change.table->table_id, space_, stop_).first->second.Add(record_);
}

Status DeferredKeys::Settle(uint32_t table_id, const Visit& visit) {
  const auto table = tables_.extract(table_id);
  if (!table) return {};
  Sorter& images = table.mapped();
  TM_TRY(images.Finish());
  std::string last;  // The last record that has moved `surplus` away from zero.
  std::string lost;
  std::string gained;
  for (int64_t surplus = 0;;) {
    TM_ASSIGN(const auto record, images.Next());
    const RowImage image = RowImage::Of(record.value_or(""));
    const RowImage before = RowImage::Of(last);
    const bool ends_key = !record || image.key != before.key;
    if (ends_key || image.cells != before.cells) {
      if (surplus != 0) (surplus > 0 ? gained : lost) = last;
      surplus = 0;
    }
    if (ends_key) TM_TRY(VisitKey(std::exchange(lost, {}), std::exchange(gained, {}), visit));
    if (!record) return {};
    const int step = PackedOperationOf(image.packed) == Operation::kInsert ? 1 : -1;
    if (surplus * step >= 0) last = *record;
    surplus += step;
  }
}

Status DeferredKeys::SettleAll(const Visit& visit) {
  while (!tables_.empty()) TM_TRY(Settle(tables_.begin()->first, visit));
  return {};
}

}  // namespace tidemark
