#pragma once

#include <absl/container/flat_hash_map.h>

#include "sink/iceberg/admission.h"
#include "sink/iceberg/applier.h"

namespace tidemark::iceberg {

// Keeps the list of a feed's tables, as notices arrive. A table that the source drops stays in the
// catalog with its rows, until a successor takes its name. For one thread. The constructor's
// arguments must outlive it.
class Roster {
 public:
  using Copies = std::map<TableName, std::unique_ptr<TableCopy>>;

  Roster(Warehouse& warehouse, KeyIndex& index, Applier& applier, const SinkOptions& options)
      : warehouse_(warehouse), index_(index), applier_(applier), options_(options) {}

  // Takes up the journal's tables. It loads none.
  void Restore(std::vector<TableState> tables);
  // Loads or admits the source's tables. It creates none if it refuses any.
  Status Start(const SourceSchema& source);
  Status Follow(const Row& notice);
  // Lets go of the tables that have left, once they are published.
  Status Prune();

  TableCopy& CopyOf(const TableVersion& version) const { return *by_id_.at(version.table_id); }
  const Copies& copies() const { return copies_; }

 private:
  bool KeepsOwnRows(const TableVersion& version, bool was_dropped) const;
  Status Add(std::unique_ptr<Table> table, const Newcomer& newcomer,
             std::optional<History> history);
  Status Join(const TableVersion& version);
  Status Leave(TableCopy& copy, bool awaits_scan);
  Status Erase(TableCopy& copy);

  Warehouse& warehouse_;
  KeyIndex& index_;
  Applier& applier_;
  const SinkOptions& options_;
  Copies copies_;
  absl::flat_hash_map<uint32_t, TableCopy*> by_id_;
};

}  // namespace tidemark::iceberg
