#pragma once

#include <map>

#include "source/transaction.h"

namespace tidemark {

// Numbers one transaction's rows, and puts a mark before and after them unless there are none.
// `marks` and `visit` must outlive the marker.
class TransactionMarker {
 public:
  TransactionMarker(const TableVersion& marks, const TransactionMerger::Visit& visit)
      : marks_(marks), visit_(visit) {}

  Status Take(std::string_view packed);
  // `lsn` is the end of the transaction.
  Status End(uint64_t lsn);

 private:
  Status Mark(uint64_t lsn, Cell count, Cell tables);
  Status Visit(const Row& row);

  const TableVersion& marks_;
  const TransactionMerger::Visit& visit_;
  Timestamp timestamp_;
  uint32_t xid_ = 0;
  uint32_t count_ = 0;
  std::map<TablePath, uint32_t> counts_;
  RowReader reader_;
  Bytes packed_;
};

}  // namespace tidemark
