#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/timestamp.h"
#include "row/row.h"

namespace tidemark::pg {

// Notes which large values the stream overwrites, while earlier rows that lack them are waiting. It
// does no I/O. For one thread.
class LaterWrites {
 public:
  // Watches the columns that `row` lacks, from the next transaction on.
  void Watch(const Row& row);
  // Takes a change as the stream has it, before its transaction is merged.
  void Note(const Row& change) {
    if (!columns_.empty() && change.timestamp > since_) NoteWrites(change);
  }
  // Whether a transaction after the row's may have written the column, or replaced the whole row.
  bool Has(const Row& row, size_t position);
  // From now on, every row that is not later than `time` counts as overwritten.
  void Forget(Timestamp time) { forgotten_ = time.Next(); }
  // Call this when no row is waiting any more.
  void Clear();

 private:
  void NoteWrites(const Row& change);
  size_t HashOf(const TableVersion& table, uint32_t column_id) const;

  std::map<uint32_t, std::vector<uint32_t>> columns_;  // The watched ids, by table.
  Timestamp since_;
  // The last write, by a hash of table, key and column. A collision only costs a value its proof.
  absl::flat_hash_map<size_t, Timestamp> writes_;
  Timestamp forgotten_;  // The writes up to this time were too many to keep.
  std::string key_;
};

}  // namespace tidemark::pg
