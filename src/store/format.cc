#include "store/format.h"

namespace tidemark::store {

void AppendTimestamp(Timestamp timestamp, std::string& key) {
  AppendBigEndian(~timestamp.wall_nanos, key);
  AppendBigEndian(~timestamp.logical, key);
}

Timestamp TimestampOf(std::string_view key) {
  WireReader suffix(key.substr(key.size() - kTimestampBytes));
  const auto wall_nanos = ~suffix.Read<int64_t>();
  return {wall_nanos, ~suffix.Read<int32_t>()};
}

std::string StoragePrefix(uint32_t storage_id) {
  std::string prefix;
  AppendBigEndian(storage_id, prefix);
  return prefix;
}

void AppendVarint(size_t number, std::string& out) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

void AppendCell(uint32_t column_id, Cell cell, std::string& out) {
  AppendVarint(column_id, out);
  AppendVarint(cell.is_null() ? 0 : cell.text.size() + 1, out);
  out += cell.text;
}

void Pairs::Append(std::string_view row, size_t family, Change change, std::string_view cells) {
  AppendVarint(row.size() + 1, bytes_);
  AppendVarint(cells.size() + 1, bytes_);
  bytes_.append(row) += static_cast<char>(family);
  (bytes_ += static_cast<char>(change)) += cells;
}

}  // namespace tidemark::store
