#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "store/allowance.h"
#include "store/store.h"

namespace tidemark::store {

// Reads one snapshot and its own writes, which stay in memory until they are committed together.
// For one thread at a time.
class Transaction {
 public:
  // The last state of one row.
  struct Write {
    std::string cells;                // All of them; of a delete, those of the key.
    uint64_t families = 0;            // A bit for each that has changed.
    Change change = Change::kInsert;  // Against the snapshot.
  };
  using Writes = std::map<std::string, Write, std::less<>>;

  // With a `turn`, it cannot conflict. One that reads the past must not write.
  Transaction(Store& store, Timeline::Hold snapshot, std::unique_ptr<Committer::Turn> turn = {})
      : store_(store),
        snapshot_(std::move(snapshot)),
        turn_(std::move(turn)),
        memory_(store.sql_memory()) {}

  Store& store() const { return store_; }
  Timestamp snapshot() const { return snapshot_.timestamp(); }
  bool has_changes() const { return !writes_.empty() || !defined_.empty() || !splits_.empty(); }

  // Null if there is none.
  DescriptorPtr FindTable(std::string_view name) const;
  Result<DescriptorPtr> Table(const TableName& name) const;
  std::vector<DescriptorPtr> Tables() const;
  // Makes `table` the next version of its table, or the first.
  Status Define(Descriptor table);
  void AddSplit(const Descriptor& table, Split split);

  const Writes& writes() const { return writes_; }
  // `write.change` is against what this transaction sees.
  Status Put(const Descriptor& table, std::string_view row, Write write);
  // Makes the commit fail if another transaction changes or locks the row, and commits first.
  Status Lock(const Descriptor& table, std::string_view row);

  // Whatever it returns, the transaction is over.
  Status Commit(const std::stop_token& stop);

 private:
  void Touch(const Descriptor& table);
  void ForgetStorage(uint32_t storage_id);

  Store& store_;
  const Timeline::Hold snapshot_;
  std::unique_ptr<Committer::Turn> turn_;
  Allowance memory_;
  std::map<uint32_t, DescriptorPtr> defined_;      // By table.
  std::map<uint32_t, uint32_t> table_of_storage_;  // For the storage that it has touched.
  Writes writes_;
  std::set<std::string, std::less<>> locks_;
  std::map<std::string, std::string> splits_;  // Labels by key.
};

}  // namespace tidemark::store
