#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <vector>

#include "base/arena.h"
#include "base/error.h"
#include "row/batch.h"

namespace tidemark {

// Reduces one transaction's changes to one row per key: its final state, with the first `before`
// and each column's last known value. A key update becomes a delete and an insert.
class TransactionMerger {
 public:
  // Without `keep_before`, old rows serve only to find key updates and unavailable cells.
  TransactionMerger(size_t bytes_max, bool keep_before)
      : bytes_max_(bytes_max), keep_before_(keep_before) {}

  // `change` is an insert, update or delete. Its `before`, if any, is in the same table version,
  // with the cells that the source does not know unavailable. A delete needs only `before`.
  Status Add(const Row& change);

  // The merged rows, packed, in the order of their last changes. Valid until Add or Clear.
  template <typename Visit>
  Status ForEachPacked(Visit visit) const {
    for (const Entry& entry : entries_) {
      if (!entry.superseded) TM_TRY(visit(log_.PackedAt(entry.offset)));
    }
    return {};
  }

  // May be true although later changes have filled in every cell.
  bool has_unavailable() const { return has_unavailable_; }
  bool has_key_update() const { return has_key_update_; }

  void Clear();

 private:
  struct Entry {
    size_t offset = 0;
    bool superseded = false;
    bool created = false;  // The key's first change in this transaction was an insert.
  };

  void AddUpdate(const Row& change);
  void AddDelete(const Row& change);
  // Stores `row` in place of the earlier one for its key, and takes over that one's `before`.
  void Store(Row row);
  void Log(const Row& row);
  void BuildIndex();
  // Unpacks an entry from a copy, since the log moves as it grows.
  const Row& CopyOut(const Entry& entry, RowBatch& copy);
  std::string_view KeyOf(const TableVersion& table, std::span<const Cell> cells);

  const size_t bytes_max_;
  const bool keep_before_;
  RowBatch log_;
  std::vector<Entry> entries_;
  // From key to entry. Inserts cannot collide, so it is built at the first change of another kind.
  absl::flat_hash_map<std::string_view, size_t> index_;
  bool indexed_ = false;
  Arena keys_;
  bool has_unavailable_ = false;
  bool has_key_update_ = false;

  RowReader reader_;
  RowBatch filled_from_;
  RowBatch replaced_;
  Bytes key_;
  std::vector<Cell> updated_cells_;
  std::vector<Cell> deleted_cells_;
};

}  // namespace tidemark
