#include "source/transaction_marker.h"

#include <fmt/core.h>

#include <array>

namespace tidemark {

Status TransactionMarker::Take(std::string_view packed) {
  if (PackedOperationOf(packed) > Operation::kTruncate) return visit_(packed);
  Row row = reader_.Unpack(packed);
  if (count_ == 0) {
    timestamp_ = row.timestamp;
    xid_ = row.place.xid;
    TM_TRY(Mark(row.place.lsn, {}, {}));
  }
  row.place.order = ++count_;
  row.place.table_order =
      ++counts_[row.place.partition == nullptr ? row.table->path : *row.place.partition];
  return Visit(row);
}

Status TransactionMarker::End(uint64_t lsn) {
  if (count_ == 0) return {};
  std::string tables;
  for (const auto& [path, count] : counts_)
    tables += fmt::format("{0}.{1}{3}{2}{3}", path.schema, path.name, count, '\0');
  return Mark(lsn, Cell::Text(std::to_string(count_)), Cell::Text(tables));
}

Status TransactionMarker::Mark(uint64_t lsn, Cell count, Cell tables) {
  const std::string id = fmt::format("{}:{}", xid_, lsn);
  const std::array cells{Cell::Text(id), count, tables};
  return Visit({Operation::kInsert, timestamp_, &marks_, cells});
}

Status TransactionMarker::Visit(const Row& row) {
  packed_.Clear();
  AppendPacked(row, packed_);
  return visit_(packed_.view());
}

}  // namespace tidemark
