#pragma once

#include <optional>
#include <span>
#include <vector>

#include "source/batch_writer.h"
#include "source/poller/watchlist.h"
#include "store/row_cursor.h"

namespace tidemark::poller {

// Turns the stored versions of one table, under one lease, into a feed's rows. The builder reads
// from the store what the versions lack, so it must be made after the high-water mark has passed
// them. For one thread.
class RowBuilder {
 public:
  RowBuilder(store::Engine& engine, Watchlist& list, const Lease& lease,
             bool sends_every_family = false)
      : engine_(engine),
        leases_(list.leases()),
        lease_(lease),
        diff_(list.options().needs.old_rows != OldRows::kNone || lease.whole.needs_old_rows),
        sends_every_family_(sends_every_family),
        cells_(lease.descriptor->columns.size()) {}

  // The families that share a key and a timestamp lie side by side, and make one change.
  Status WriteChanges(std::span<const store::Version> versions, BatchWriter& out);
  Status WriteScanned(const store::RowCursor& row, Timestamp at, BatchWriter& out,
                      bool is_in_sink = false);

 private:
  Status WriteChange(std::span<const store::Version> families, BatchWriter& out);
  Status Decode(std::span<const store::Version> families);
  Result<std::string_view> LookUp(std::optional<store::RowCursor>& cursor, std::string_view row,
                                  Timestamp at);

  store::Engine& engine_;
  LeaseManager& leases_;
  const Lease& lease_;
  const bool diff_;
  const bool sends_every_family_;  // Even the families that a change has not written.
  std::optional<store::RowCursor> after_;
  std::optional<store::RowCursor> before_;
  std::string joined_;
  std::vector<Cell> cells_;
  std::vector<Cell> before_cells_;
  std::vector<Cell> chosen_;  // The cells of one family.
  std::vector<Cell> chosen_before_;
};

}  // namespace tidemark::poller
