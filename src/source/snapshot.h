#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tidemark {

// Whether the transaction id `left` is older than `right`. Ids have 32 bits, and wrap around.
inline bool IsOlderXid(uint32_t left, uint32_t right) {
  return static_cast<int32_t>(left - right) < 0;
}

// Says which transactions a read of the database has seen.
struct Snapshot {
  uint32_t past = 0;           // No transaction from this id on is seen.
  std::vector<uint32_t> open;  // The older ones that are not seen either, sorted as numbers.

  // `xid` is that of a whole transaction, and not of a savepoint.
  bool Sees(uint32_t xid) const {
    return IsOlderXid(xid, past) && !std::ranges::binary_search(open, xid);
  }
};

}  // namespace tidemark
