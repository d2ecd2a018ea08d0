#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include "base/spool.h"
#include "row/batch.h"

namespace tidemark {

// A transaction has budgets of its own, since waiting for room before its commit would never end.
struct TransactionSpace {
  SpillSpace changes;
  SpillSpace sorting;
};

// One transaction's changes, in the order they came. Each is stored as its tag, then a packed row.
struct ChangeLog {
  Spool spool;
  // For each cancelled tag, the offset before which its changes are void.
  absl::flat_hash_map<uint32_t, uint64_t> cancelled;
};

// What becomes of a transaction's changes. In the first two, a key update becomes a delete and an
// insert, and a change gets the values that it lacks from the earlier ones.
enum class Merging : uint8_t {
  kNet,   // One row for each key: its final state, with the first `before`.
  kEach,  // One row for each change.
  kNone,  // Every change stays as it is, and an update has `before` if its key changed.
};

// Keeps one transaction's changes until its commit, and merges them. Those of a table without a key
// stay as they are.
//
// The changes are logged as they come, and only their keys are sorted, to find those that recur.
// Log and keys go to disk when memory is spent. For one thread. After an error, discard the merger.
class TransactionMerger {
 public:
  // Without `keep_before`, old rows serve only to find key updates and unavailable cells, unless
  // their table has no key or its filter needs them.
  TransactionMerger(const TransactionSpace& space, bool keep_before,
                    Merging merging = Merging::kNet)
      : space_(space), keep_before_(keep_before), merging_(merging), log_{Spool(space.changes)} {}

  // `change` is an insert, an update, a delete, or a notice, which keeps its place among the
  // others. Its `before`, if any, is in the same table version, and the cells that the source does
  // not know are marked unavailable. A delete needs only `before`. `tag` is for Cancel.
  Status Add(const Row& change, uint32_t tag = 0);

  // Forgets what has so far been added with this tag.
  void Cancel(uint32_t tag) { log_.cancelled[tag] = log_.spool.size(); }

  // ForEachPacked visits the merged rows, packed, in the order of their last changes.
  using Visit = std::function<Status(std::string_view packed)>;
  Status ForEachPacked(const Visit& visit, const std::stop_token& stop);

  // Whether an update has lacked a cell. May be true although other changes have filled in every
  // cell.
  bool has_unavailable() const { return has_unavailable_; }

  void Clear();

 private:
  Status AddUpdate(const Row& change);
  Status AddDelete(const Row& change);
  Status AddKeyUpdate(const Row& update);
  bool KeepsBefore(const TableVersion& table) const {
    return keep_before_ || table.needs_old_rows || table.key.empty();
  }
  Status Log(Row row, bool keeps_before);

  const TransactionSpace space_;
  const bool keep_before_;
  const Merging merging_;
  ChangeLog log_;
  uint32_t tag_ = 0;  // The tag of the change that is being added.
  uint64_t count_ = 0;
  bool has_only_inserts_ = true;  // If so, no key can recur.
  bool has_unavailable_ = false;
  std::vector<Cell> updated_cells_;
  std::vector<Cell> deleted_cells_;
  std::vector<Cell> other_key_;
};

}  // namespace tidemark
