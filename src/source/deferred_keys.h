#pragma once

#include <functional>
#include <map>
#include <stop_token>
#include <string>

#include "base/sorter.h"
#include "row/batch.h"

namespace tidemark {

// Finds the net changes to tables whose key is deferrable. Within a transaction two rows may have
// the same key, so a change counts as one whole row less and another more. For one thread.
class DeferredKeys {
 public:
  using Visit = std::function<Status(const Row& change, uint32_t tag)>;

  DeferredKeys(const SpillSpace& space, std::stop_token stop)
      : space_(space), stop_(std::move(stop)) {}

  // `change` must have its whole old row, unless it is an insert. `tag` comes back with its key.
  Status Add(const Row& change, uint32_t tag);
  // Visits one change for each key whose row has changed, and forgets the table. Call it where its
  // keys are unique: at the commit, and at DDL on it.
  Status Settle(uint32_t table_id, const Visit& visit);
  Status SettleAll(const Visit& visit);
  // Forgets the table, and returns whether it had changes.
  bool Discard(uint32_t table_id) { return tables_.erase(table_id) > 0; }

 private:
  Status AddImage(const Row& change, std::span<const Cell> cells, Operation operation,
                  uint32_t tag);

  const SpillSpace space_;
  const std::stop_token stop_;
  std::map<uint32_t, Sorter> tables_;
  std::string record_;
  Bytes packed_;
};

}  // namespace tidemark
