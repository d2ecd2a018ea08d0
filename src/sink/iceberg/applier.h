#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "sink/iceberg/patches.h"

namespace tidemark::iceberg {

// Stages the rows of all of a feed's tables. New rows go to files at once. What they do to older
// rows is worked out only when the applier settles, for many keys in one pass over the index. For
// one thread. The constructor's arguments must outlive it.
class Applier {
 public:
  Applier(Warehouse& warehouse, const SinkContext& context)
      : warehouse_(warehouse), context_(context), memory_(*warehouse.spill.memory) {}

  // `row` is no notice, and is `packed` unpacked. `copy` must last until Settle or Forget.
  Status Apply(TableCopy& copy, const Row& row, std::string_view packed);
  // For a row that is a dead letter. No later change would remove the row under its old key.
  Status SetAside(TableCopy& copy, const Row& row);
  // Gives the copy the layout for `version`.
  Status Bind(TableCopy& copy, const TableVersion& version);
  Status RemovePartition(TableCopy& copy, const Row& notice);
  // Discards what is unsettled of the copy, which is about to start over or to go.
  void Forget(const TableCopy& copy);

  // Keeps the memory and the disk within their budgets. Call it after each batch.
  Status Relieve();
  // Finishes the stages' files, and brings each copy's live rows up to date.
  Status Settle();

 private:
  // What has been applied since the last Settle.
  struct Round {
    Round(const Warehouse& warehouse, const SinkContext& context)
        : changes(std::in_place, warehouse.sorting, warehouse.stop), patches(warehouse, context) {}

    std::vector<TableCopy*> copies;  // By their numbers in `changes`. Null if forgotten.
    absl::flat_hash_map<const TableCopy*, uint16_t> numbers;
    std::optional<KeyChanges> changes;
    uint64_t order = 0;
    Patches patches;
  };

  Result<uint16_t> Enter(TableCopy& copy, const TableVersion& version);
  Status Note(uint16_t table, std::string_view key, KeyChange change);
  Status Remove(uint16_t table, std::span<const Cell> cells);
  Status Write(uint16_t table, std::span<const Cell> cells);
  Status Patch(TableCopy& copy, const Row& row, std::string_view packed);
  Status LimitMemory();
  Status ApplyChanges();
  Status WritePatched(uint16_t table, std::string_view record);
  Result<bool> IsTouched(const TableCopy& copy, std::string_view key);
  Result<bool> Lacks(TableCopy& copy, std::span<const Cell> cells);

  Warehouse& warehouse_;
  const SinkContext& context_;
  Reservation memory_;
  std::optional<Round> round_;
  const TableCopy* last_copy_ = nullptr;
  uint16_t last_number_ = 0;
  // The hashes of the round's keys. They are noted from the first lookup of a key, until they are
  // too many.
  std::optional<absl::flat_hash_set<size_t>> touched_;
  size_t patched_bytes_ = 0;  // Since the memory was last limited.
  std::vector<Cell> cells_;
  Bytes scratch_;
};

}  // namespace tidemark::iceberg
