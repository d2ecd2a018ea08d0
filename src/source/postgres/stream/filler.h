#pragma once

#include <string>
#include <vector>

#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "source/postgres/stream/feed_log.h"
#include "source/postgres/stream/owed_keys.h"
#include "source/postgres/stream/pgoutput.h"

namespace tidemark::pg {

// Fills in the large values that updates have left out, from what the capture has fetched. A cell
// that has no proven value stays unavailable. Its key is then owed, unless a later change is sure
// to follow. For one thread. The constructor's references must outlive the filler.
class Filler {
 public:
  Filler(const Config& config, const TableSet& tables, FeedLog& log, OwedKeys& owed)
      : config_(config), tables_(tables), log_(log), owed_(owed) {}

  // Takes each change before its transaction is merged. Returns whether the change may need a fill.
  // If so, `row` gets the position `lsn`, by which Complete finds the fill.
  bool Prepare(Row& row, const Change& change, uint64_t lsn) const;
  // Takes each merged row of the transaction that commits at `commit`, after `position`, if some
  // change may need a fill or some key is owed. The row's cells are valid until the next call.
  Status Complete(Row& row, Lsn commit, Lsn position);

 private:
  bool Wants(const Row& row) const;
  // Returns whether the row's key is owed.
  bool Apply(const Fill& fill, Row& row);
  bool HasOnlyLoggedChanges(const Fill& fill) const;

  const Config& config_;
  const TableSet& tables_;
  FeedLog& log_;
  OwedKeys& owed_;
  std::vector<Cell> cells_;
  std::vector<bool> is_gone_;
  std::string key_;
};

}  // namespace tidemark::pg
