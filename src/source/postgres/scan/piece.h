#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/spool.h"
#include "row/table.h"
#include "source/postgres/scan/plan.h"
#include "source/snapshot.h"

namespace tidemark::pg {

// The three ways to name the rows of a piece. A condition is empty for all rows.
struct ByBlocks {
  Heap heap;
  Piece piece;
  std::string condition;
};

struct ByKeys {
  std::vector<std::string> keys;  // A key with no row gives a delete.
};

// The next keys that meet the condition in the sink's copy, and not in the table. Each gives its
// row, or a delete.
struct ByCopy {
  std::string condition;
  std::string after;  // See CopyReader::ListKeys.
};

using PieceRequest = std::variant<ByBlocks, ByKeys, ByCopy>;

// One piece of a scan beside the stream. The stream's thread makes it, another thread reads it and
// sets `is_done`, and from then on it is the first thread's again.
struct PieceRead {
  PieceRead(const TableVersion* its_table, PieceRequest its_request, const SpillSpace& space)
      : table(its_table), request(std::move(its_request)), rows(space) {}

  const TableVersion* const table;
  const PieceRequest request;
  std::vector<Oid> relations;  // Those whose locks can be in the way.
  std::atomic<bool> is_done = false;

  Status status;
  // The table is not as the feed knows it. The next check of the catalog will find out how.
  bool is_overtaken = false;
  bool has_unsendable_value = false;  // The read has failed on a value that cannot be sent.
  int64_t blocking_pid = 0;

  Snapshot snapshot;
  uint64_t marker = 0;           // A heartbeat that was asked for after the snapshot.
  Spool rows;                    // Packed, and with no timestamps yet.
  std::vector<Oid> leaves;       // For the rows that are read by key, the leaf of each.
  BlockCursor::Reading reading;  // For ByBlocks.
  uint64_t block_bytes = 0;
  std::string next;  // For ByCopy: the next piece's `after`. Empty at the end.
};

}  // namespace tidemark::pg
