#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "store/memory_account.h"
#include "store/store.h"

namespace tidemark::store {

// One SQL transaction on the store. It reads one snapshot and its own writes, which stay in memory
// until they are committed together. Destroying it without Commit discards the writes. The store
// must outlive it. For one thread at a time.
class Transaction {
 public:
  // The last state of one row.
  struct Write {
    std::string cells;                // All the row's cells, or for a delete only the key's.
    uint64_t families = 0;            // One bit for each column family that has changed.
    Change change = Change::kInsert;  // Relative to the snapshot.
  };
  using Writes = std::map<std::string, Write, std::less<>>;

  // With a `turn`, the transaction cannot conflict. A transaction whose snapshot is in the past
  // must not write.
  Transaction(Store& store, Timeline::Hold snapshot, std::unique_ptr<Committer::Turn> turn = {})
      : store_(store),
        snapshot_(std::move(snapshot)),
        turn_(std::move(turn)),
        memory_(store.sql_memory()) {}

  Store& store() const { return store_; }
  Timestamp snapshot() const { return snapshot_.timestamp(); }
  bool has_changes() const { return !writes_.empty() || !defined_.empty() || !splits_.empty(); }

  // Returns null if no table has this name.
  DescriptorPtr FindTable(std::string_view name) const;
  Result<DescriptorPtr> Table(const TableName& name) const;
  std::vector<DescriptorPtr> Tables() const;
  // Makes `table` the next version of its table, or the first.
  Status Define(Descriptor table);
  void AddSplit(const Descriptor& table, Split split);

  const Writes& writes() const { return writes_; }
  // Records a write. `write.change` is relative to what this transaction sees, its own writes
  // included.
  Status Put(const Descriptor& table, std::string_view row, Write write);
  // Makes the commit fail if another transaction changes or locks the row, and commits first.
  Status Lock(const Descriptor& table, std::string_view row);

  // The transaction is over after this call, whatever the result.
  Status Commit(const std::stop_token& stop);

 private:
  void Touch(const Descriptor& table);
  void ForgetStorage(uint32_t storage_id);

  Store& store_;
  const Timeline::Hold snapshot_;
  std::unique_ptr<Committer::Turn> turn_;
  MemoryAccount memory_;
  std::map<uint32_t, DescriptorPtr> defined_;  // By table id.
  // The table's id for each storage id that the transaction has touched.
  std::map<uint32_t, uint32_t> table_of_storage_;
  Writes writes_;
  std::set<std::string, std::less<>> locks_;
  std::map<std::string, std::string> splits_;  // Labels by key.
};

}  // namespace tidemark::store
