#pragma once

#include <optional>
#include <span>
#include <vector>

#include "source/batch_writer.h"
#include "source/poller/leases.h"
#include "store/row_cursor.h"

namespace tidemark::poller {

// Turns the stored versions of one table, under one lease, into a feed's rows. It looks up what
// they lack, so it must be made after the high-water mark has passed them. For one thread.
class RowBuilder {
 public:
  RowBuilder(store::Engine& engine, LeaseManager& leases, const Lease& lease, bool diff)
      : engine_(engine),
        leases_(leases),
        lease_(lease),
        diff_(diff),
        cells_(lease.table.columns.size()) {}

  // Writes one row for all the families that share a key and a timestamp, which lie side by side.
  Status WriteChanges(std::span<const store::Version> versions, BatchWriter& out);
  Status WriteScanned(const store::RowCursor& row, Timestamp at, BatchWriter& out);

 private:
  Status WriteChange(std::span<const store::Version> families, BatchWriter& out);
  Result<std::string_view> LookUp(std::optional<store::RowCursor>& cursor, std::string_view row,
                                  Timestamp at);

  store::Engine& engine_;
  LeaseManager& leases_;
  const Lease& lease_;
  const bool diff_;
  std::optional<store::RowCursor> after_;
  std::optional<store::RowCursor> before_;
  std::string joined_;
  std::vector<Cell> cells_;
  std::vector<Cell> before_cells_;
};

}  // namespace tidemark::poller
