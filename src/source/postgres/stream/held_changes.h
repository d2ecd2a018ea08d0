#pragma once

#include <map>

#include "base/spool.h"
#include "pg/connection.h"
#include "row/batch.h"

namespace tidemark::pg {

// Nothing tells whether a change without a key is in a scan, except the scan's snapshot. So the
// changes to a leaf that owes its scan wait here until that is sent. For one thread.
class HeldChanges {
 public:
  explicit HeldChanges(const SpillSpace& space) : space_(space) {}

  // Call this before the snapshot is taken. It forgets the leaf's earlier changes.
  void Open(Oid leaf) {
    Close(leaf);
    leaves_.try_emplace(leaf, space_);
  }
  void Close(Oid leaf) { leaves_.erase(leaf); }

  // Drops the change unless its leaf is open.
  Status Add(Oid leaf, const Row& change) {
    const auto held = leaves_.find(leaf);
    if (held == leaves_.end()) return {};
    AppendPacked(change, held->second.tail());
    return held->second.Settle();
  }
  // The packed rows of an open leaf.
  const Spool& Of(Oid leaf) const { return leaves_.at(leaf); }

 private:
  const SpillSpace space_;
  std::map<Oid, Spool> leaves_;
};

}  // namespace tidemark::pg
