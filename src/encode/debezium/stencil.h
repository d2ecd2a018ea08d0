#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "row/row.h"

namespace tidemark {

// The JSON that follows the rows in Debezium's envelope, from `source` to `ts_ns`. That text is
// larger than most rows, and differs between a table's changes only in a few numbers. So a stencil
// keeps the last text, and overwrites the numbers. A stencil cannot be used for a text with members
// that Debezium lacks. For one thread.
class EventStencil {
 public:
  // `json` is what was written for `row` at the time `now_nanos`.
  void Cut(std::string_view json, const Row& row, int64_t now_nanos);
  // Returns false, and writes nothing, unless all numbers are as long as the last ones.
  bool Write(const Row& row, int64_t now_nanos, Bytes& out);

 private:
  enum Number : uint8_t { kCommitted, kNow, kXid, kLastCommit, kLsn, kNumbers };
  using Values = std::array<uint64_t, kNumbers>;
  struct Hole {
    size_t offset;
    size_t size;  // A time in a coarser unit has only the first digits.
  };

  static Values ValuesOf(const Row& row, int64_t now_nanos);
  bool Fill(Number number, uint64_t value);

  std::string json_;  // Empty if there is nothing to reuse.
  Operation operation_{};
  size_t operation_offset_ = 0;
  Values values_{};
  std::array<std::vector<Hole>, kNumbers> holes_;  // A number's last hole has all its digits.
};

}  // namespace tidemark
